"""Measures an allowance without a trace, by moving a model's inputs and weights a little."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kconform.core.precision import Precision
from kconform.judge.allowance import MARGIN, Unmeasurable, allowance
from kconform.judge.evidence import Array, Feed
from kconform.worker.messages import out_of_memory
from kconform.worker.model import interface
from kconform.worker.model.subject import Subject
from kconform.worker.reference.noise import SATURATION_FLOOR, ULPS, has_few_bits

#: The ulp of 1 for the layers that compute in less than float32.
_COARSE = {"float16": 2.0**-10, "bfloat16": 2.0**-7}
#: Elements up to this many times a tensor's median size count as typical of it.
_SPREAD = 8


class BlackBox:
    """A model's noisy runs on one sequence of feeds. Each is made once, when first needed."""

    def __init__(self, subject: Subject, feeds: Sequence[Feed], precision: Precision) -> None:
        self._eager = subject.eager
        self._feeds = feeds
        dtypes = {layer.compute_dtype for layer in subject.owner._flatten_layers()}
        self._epsilon = max([precision.epsilon, *(_COARSE.get(each, 0.0) for each in dtypes)])
        self._clean = self._results(feeds)
        self._runs: list[list[list[Array]] | None] = []

    def allowance(self, call: int, tensor: int, count: int) -> Array | None:
        """Return the allowance of one result of one call, from the first `count` runs."""
        while len(self._runs) < count:
            self._runs.append(self._noisy(len(self._runs)))
        runs = [run[call][tensor] for run in self._runs[:count] if run is not None]
        if self._clean is None or not runs:
            raise Unmeasurable("Keras raised in every run with noise")
        clean = self._clean[call][tensor]
        measured = allowance(clean, runs)
        if measured is None or clean.dtype.kind not in "fc":
            return measured
        # Noise in the inputs shows neither the rounding of the last op, nor a runtime's
        # approximation of a function. So the allowance has a floor.
        size = np.abs(np.where(np.isfinite(clean), clean, 0))
        # Nor does it show the rounding of the model's own coefficients, as in an interpolation.
        # That error follows the size of an element's neighbours.
        neighbours = min(size.max(), _SPREAD * np.median(size)) if size.size else 0
        size = np.maximum(size, max(neighbours, SATURATION_FLOOR))
        return np.asarray(np.maximum(measured, MARGIN * ULPS * self._epsilon * size.astype(float)))

    def _noisy(self, run: int) -> list[list[Array]] | None:
        rng = np.random.default_rng(run)
        weights = self._eager.weights
        originals = [np.array(weight.numpy()) for weight in weights]

        def moved(value: Array) -> Array:
            """Return the floats moved a little: up in run 0, down in run 1, and else at random."""
            if value.dtype.kind != "f":
                return value
            sign = 1 - 2 * (run if run < 2 else rng.integers(0, 2, value.shape, np.int8))
            step = ULPS * max(self._epsilon, float(np.finfo(value.dtype).eps))
            with np.errstate(all="ignore"):
                other = np.asarray(value + sign * step * np.abs(value), value.dtype)
            # A whole number or a half is exact, so its floor and its ties are still judged.
            return np.where(has_few_bits(value) | ~np.isfinite(other), value, other)

        feeds = [{name: moved(value) for name, value in feed.items()} for feed in self._feeds]
        try:
            for weight, value in zip(weights, originals, strict=True):
                weight.assign(moved(value))
            # No route promises the back end's random stream, so each run takes another part of it.
            drawing = self._eager.changes and not self._eager.stateful
            return self._results(feeds, skipped=1 + run % 4 if drawing else 0)
        finally:
            for weight, value in zip(weights, originals, strict=True):
                weight.assign(value)

    def _results(self, feeds: Sequence[Feed], skipped: int = 0) -> list[list[Array]] | None:
        """Return each call's outputs and losses, or None if Keras raises."""
        try:
            calls = [self._eager.call(feed) for feed in [*[feeds[0]] * skipped, *feeds]]
        except Exception as error:
            if out_of_memory(error):
                raise MemoryError from None
            return None
        finally:
            self._eager.reset()
        return [[*interface.flatten(outputs), *losses] for outputs, losses in calls[skipped:]]
