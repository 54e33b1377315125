"""The inputs on which a file promises to agree with Keras, and the probes that try them."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

Number = int | float
#: For each input: its name, and its least and greatest value.
Ranges = tuple[tuple[str, Number, Number], ...]

#: Without `--range`, probes of floats go up to this magnitude, or to the second if the file
#: computes in float16.
LARGEST_FLOAT, LARGEST_HALF = 1e6, 1e3

#: The styles of a probe. EVENLY draws every element from its range, PARTLY only some steps and
#: elements, WHOLE whole numbers, and ALIKE the same whole numbers for each input. ADDED adds a
#: number to the samples.
EVENLY, PARTLY, WHOLE, ALIKE, ADDED = "evenly", "partly", "whole", "alike", "added"


class Probe(NamedTuple):
    """An extra call of a model, made by changing the values or shapes of a given call.

    Inputs that it does not name keep their given values.
    """

    ranges: Ranges = ()
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = ()
    style: str = EVENLY
    seed: int = 0
    #: The number of the given batch that it is made from. None means the first that is available.
    batch: int | None = None

    @property
    def is_empty(self) -> bool:
        return any(0 in shape for _, shape in self.shapes)

    @property
    def where(self) -> str:
        """The words, such as ` with x all 0`, that end a finding which only this probe shows."""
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
    """A request to a worker to find the first probe on which an artifact is wrong."""

    #: Probes to leave out.
    skipped: tuple[Probe, ...] = ()
    #: If set, the worker looks for ranges that rule this probe's fault out.
    narrow: Probe | None = None
    #: If set, random probes are drawn with this seed, in place of the usual ones.
    seed: int | None = None


def spelled(number: Number) -> str:
    """Return a short text for the number, which parses back to the same value."""
    short = f"{number:g}"
    return short if isinstance(number, float) and float(short) == number else str(number)


def spelled_range(low: Number, high: Number) -> str:
    return f"{spelled(low)}:{spelled(high)}"


def range_flags(ranges: Ranges) -> Iterator[str]:
    """Yield the `--range` option that sets each of these ranges, quoted for a shell."""
    for name, low, high in ranges:
        text = f"{name}={spelled_range(low, high)}".removeprefix("=")
        # argparse would take a separate word that starts with a minus for an option.
        separator = "=" if text.startswith("-") else " "
        yield f"--range{separator}{shlex.quote(text)}"
