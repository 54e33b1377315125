"""Splits a sequence evenly."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def even_parts(items: Sequence[T], most: int) -> Iterator[Sequence[T]]:
    """Split the items into the fewest parts of at most `most`, with nearly equal lengths."""
    count = math.ceil(len(items) / most)
    for number in range(count):
        yield items[number * len(items) // count : (number + 1) * len(items) // count]
