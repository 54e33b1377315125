"""Splits a sequence evenly."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def even_parts(items: Sequence[T], most: int) -> Iterator[Sequence[T]]:
    """The fewest parts of at most this many items, with lengths that differ by one at most."""
    count = -(-len(items) // most)
    for number in range(count):
        yield items[number * len(items) // count : (number + 1) * len(items) // count]
