"""How much work a call of a model takes, and the limit at which it is given up."""

from __future__ import annotations

from dataclasses import dataclass


class TooMuchWork(Exception):
    pass


@dataclass
class Work:
    """How many ops a call ran, and how many elements they gave."""

    ops: float = 0
    elements: float = 0
    #: Whether one of them gave an infinity in float16.
    overflowed: bool = False
    #: Whether one of them gave a result that the back end leaves undefined.
    undefined: bool = False
    limit: Work | None = None

    def times(self, factor: float) -> Work:
        return Work(self.ops * factor, self.elements * factor)

    def add(self, ops: int, elements: int) -> None:
        """Add to the counts, and raise TooMuchWork if either is past the limit."""
        self.ops += ops
        self.elements += elements
        if self.limit and (self.ops > self.limit.ops or self.elements > self.limit.elements):
            raise TooMuchWork
