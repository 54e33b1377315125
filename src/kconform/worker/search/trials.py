"""Calls Keras with probes, to learn which of them are in the model's domain, and what they cost."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kconform.core.domain import Probe
from kconform.judge.evidence import Array, Feed
from kconform.worker import backend
from kconform.worker.model import windows
from kconform.worker.model.batches import probed
from kconform.worker.model.subject import Subject
from kconform.worker.work import Work

#: Values can set a loop's trips or a tensor's size. A call is given up at this many times the
#: work that it was expected to take, and never at less than `_AFFORDABLE`.
_MOST_TIMES = 8
_AFFORDABLE = Work(10_000, 2**24)


@dataclass(frozen=True)
class ProbeTrial:
    """A probe for which Keras gives finite results."""

    probe: Probe
    feed: Feed
    outputs: list[Array]
    work: Work


class Trials:
    """One model's trials. Each is made once, for all routes."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self.first = dict(subject.batches[0].feed)
        self._made: dict[Probe, ProbeTrial | None] = {}
        #: The work of each probe that was tried, whether Keras took it or not.
        self.spent: dict[Probe, Work] = {}
        self.work = _watched(lambda: subject.eager.outputs(self.first, keep=False), None)[1]

    def growth(self, probe: Probe) -> float:
        """Return by how much the probe's largest input outgrows that of the first call."""
        ratios = (math.prod(shape) / self.first[name].size for name, shape in probe.shapes)
        return max(ratios, default=1.0)

    def of(self, probe: Probe) -> ProbeTrial | None:
        """Return the probe's trial, or None if Keras gives no reference for it."""
        if probe not in self._made:
            try:
                self._made[probe] = self._tried(probe)
            except MemoryError:
                self._made[probe] = None
        return self._made[probe]

    def _tried(self, probe: Probe) -> ProbeTrial | None:
        eager = self._subject.eager
        feed = probed(self._subject.batches, probe).feed
        growth = max(1.0, self.growth(probe))
        expected = self.work.times(_MOST_TIMES * growth)
        # Attention grows with the square of a length.
        limit = Work(expected.ops + _AFFORDABLE.ops, expected.elements * 4 + _AFFORDABLE.elements)
        if probe.ranges:
            outputs, work = _watched(lambda: eager.outputs(feed), limit)
        else:
            fits, work = _watched(lambda: windows.fit(eager, self._subject.feeds[0], feed), limit)
            outputs = eager.outputs(feed) if fits else None
        self.spent[probe] = work
        # Where Keras overflows float16 on the way, a finite result is no reference either.
        newly_overflowed = work.overflowed and not self.work.overflowed
        if outputs is None or newly_overflowed or work.undefined:
            return None
        if not all(map(is_finite, outputs)):
            return None
        return ProbeTrial(probe, feed, outputs, work)


def is_finite(value: Array) -> bool:
    return value.dtype.kind not in "fc" or bool(np.isfinite(value).all())


def _watched(call: Callable[[], Any], limit: Work | None) -> tuple[Any, Work]:
    """Return the call's result and its work. Past the limit, each of its ops raises."""
    work = Work(limit=limit)
    with backend.counting(work):
        return call(), work
