"""The inputs on which a file promises to agree with Keras, and the probes that try them."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

Number = int | float
#: By input name: the least and the greatest value.
Ranges = tuple[tuple[str, Number, Number], ...]

#: Without `--range`, floats reach this size, or the second where a file computes in float16.
LARGEST_FLOAT, LARGEST_HALF = 1e6, 1e3

#: How a probe draws from its ranges: every element; only some steps and elements; whole numbers;
#: the same whole numbers for each input; or a number to add to the samples.
EVENLY, PARTLY, WHOLE, ALIKE, ADDED = "evenly", "partly", "whole", "alike", "added"


class Probe(NamedTuple):
    """One more call of a model, made from a given one. Inputs that it does not name stay."""

    ranges: Ranges = ()
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = ()
    style: str = EVENLY
    seed: int = 0
    #: Which of several given batches it is made from, if not the first at hand.
    batch: int | None = None

    @property
    def is_empty(self) -> bool:
        return any(0 in shape for _, shape in self.shapes)

    @property
    def where(self) -> str:
        """Ends the detail of a finding that shows only with it."""
        if not self.ranges:
            sizes = (f"{name} {list(shape)}" for name, shape in self.shapes)
            return f" with {' and '.join(sizes)}"
        alike: dict[str, list[str]] = {}
        for name, low, high in self.ranges:
            alike.setdefault(self._values(low, high), []).append(name)
        return " with " + " and ".join(f"{', '.join(n)} {text}" for text, n in alike.items())

    def _values(self, low: Number, high: Number) -> str:
        if self.style == ADDED:
            return f"as in the samples plus {spelled(low)}"
        if low == high:
            return f"{'partly' if self.style == PARTLY else 'all'} {spelled(low)}"
        how = {PARTLY: "partly ", WHOLE: "in whole numbers ", ALIKE: "in the same whole numbers "}
        return f"{how.get(self.style, '')}from {spelled(low)} to {spelled(high)}"


@dataclass(frozen=True)
class Search:
    """Asks a worker for the first probe on which an artifact is wrong."""

    #: Probes to leave out.
    skipped: tuple[Probe, ...] = ()
    #: If set, the worker looks for ranges that rule this probe's fault out.
    narrow: Probe | None = None
    #: If set, the probes are drawn at random with this seed, and so are none of the usual ones.
    seed: int | None = None


def spelled(number: Number) -> str:
    """Return the shortest text that gives the number back."""
    short = f"{number:g}"
    return short if isinstance(number, float) and float(short) == number else str(number)


def spelled_range(low: Number, high: Number) -> str:
    return f"{spelled(low)}:{spelled(high)}"


def range_flags(ranges: Ranges) -> Iterator[str]:
    for name, low, high in ranges:
        text = f"{name}={spelled_range(low, high)}".removeprefix("=")
        yield f"--range{'=' if text.startswith('-') else ' '}{shlex.quote(text)}"
