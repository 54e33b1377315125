"""Tells at little cost whether an artifact is so close to Keras that no allowance is needed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kconform.core.precision import FP16
from kconform.judge.allowance import same
from kconform.judge.binding import bind_outputs, rebind
from kconform.judge.evidence import Answer, Array, Expected, Reference, Sample
from kconform.judge.values import error_between, signal_of
from kconform.worker.against import taken_by
from kconform.worker.job import Artifact
from kconform.worker.observation import observe

#: An error below this share of an output's largest element, and ten times that of its own, passes.
_IN_FLOATS = 4e-6
_IN_A_LARGE_MODEL = 1e-4
_IN_HALF = 1e-3
_QUANTIZED = 2e-2


class Screen:
    def __init__(self, artifact: Artifact, reference: Reference, large: bool) -> None:
        """A `large` model may differ more: it gathers more rounding, and is slow to measure."""
        self._reference = reference
        self._artifacts = [artifact]
        if artifact.twin:
            self._share = _QUANTIZED
        elif large:
            self._share = _IN_A_LARGE_MODEL
        else:
            self._share = _IN_FLOATS
        if artifact.precision is FP16:
            self._share = max(self._share, _IN_HALF)
            if artifact.in_half:
                self._artifacts.append(replace(artifact, run=artifact.in_half))
        self._binding: dict[int, int] | None = None

    def passes(self, samples: Sequence[Sample]) -> bool:
        """Run the samples in order, and return whether all the results are close to Keras'.

        A call that this machine cannot judge passes.
        """
        reference = replace(self._reference, samples=samples)
        if not all(taken_by(self._artifacts[0].inputs, reference)):
            return True
        for artifact in self._artifacts:
            seen = observe(artifact, reference)
            if seen.breakdown or not all(map(self._agrees, samples, seen.answers)):
                return False
        return True

    def _agrees(self, sample: Sample, answer: Answer) -> bool:
        def close(s: int, p: int) -> bool:
            return self._is_close(sample.outputs[s], np.asarray(answer.outputs[p].value))

        slots = self._reference.outputs
        if self._binding is None:
            self._binding = rebind(bind_outputs(slots, answer.outputs), len(slots), close)
        return all(close(s, p) for s, p in self._binding.items())

    def _is_close(self, expected: Expected, actual: Array) -> bool:
        value = expected.value
        if actual.shape != value.shape:
            return False
        if value.dtype.kind not in "fc":
            return bool(same(value, actual).all())
        size = np.abs(value).astype(np.float64)
        atol, rtol = expected.limit or (0.0, 0.0)
        allowed = np.maximum(atol + rtol * size, self._share * (signal_of(value) + 10 * size))
        return bool((error_between(value, actual) <= allowed).all())
