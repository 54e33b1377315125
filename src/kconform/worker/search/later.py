"""Random probes, with which the suite tests a file that has passed the usual ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kconform.core.domain import EVENLY, PARTLY, WHOLE, Probe
from kconform.worker.model.ranges import Range
from kconform.worker.search.probes import Prober
from kconform.worker.search.trials import ProbeTrial

_SIZES, _VALUES = 3, 8


def later(
    prober: Prober, attempt: Callable[[Probe], ProbeTrial | None], seed: int
) -> Iterator[ProbeTrial]:
    """Yield the trials of a few random sizes, and then of a few random ranges of values."""
    rng = np.random.default_rng(seed)
    for _ in range(_SIZES):
        rows, *inner = (int(2 ** rng.uniform(0, most)) for most in (4, 6, 6))
        probe = prober.sized(rows, inner)._replace(seed=seed)
        if probe.shapes and (trial := attempt(probe)):
            yield trial
    for number in range(_VALUES):
        ranges = {name: _part_of(whole, rng) for name, whole in prober.domain.items()}
        style = str(rng.choice([EVENLY, EVENLY, PARTLY, WHOLE]))
        yield from prober.drawn(ranges, style, seed + number)


def _part_of(whole: Range, rng: Any) -> Range:
    """Return a range of any order of magnitude: around zero, on one side of it, or zero alone."""
    kind, largest = type(whole[0]), max(map(abs, whole))
    least = 1 if kind is int else 1e-6
    top = kind(least * (largest / least) ** rng.random())
    shapes = [(-top, top), (-top, top), (0, top), (kind(top / 2), top), (-top, 0), (0, 0)]
    return shapes[int(rng.integers(len(shapes)))]
