"""One of several jobs that share a run."""

from __future__ import annotations

import argparse
import re
from typing import NamedTuple


class Shard(NamedTuple):
    #: From 1.
    number: int
    of: int

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    def takes(self, position: int) -> bool:
        """Return whether this shard gets the item at this position. Items are dealt in turn."""
        return position % self.of == self.number - 1


WHOLE = Shard(1, 1)


def shard(text: str) -> Shard:
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"expected I/N with I from 1 to N, got {text!r}")
    return Shard(int(match[1]), int(match[2]))
