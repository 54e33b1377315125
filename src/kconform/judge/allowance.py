"""Computes each element's allowed error from the spread of the noisy runs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kconform.judge.evidence import Array

#: The allowance is this many times the largest deviation seen under noise.
MARGIN = 4.0
#: The number of noisy runs that an allowance is first measured with.
RUNS = 8
#: A mismatch is reported only if it is still outside the allowance from this many runs.
CONFIRMING_RUNS = 48


class Unmeasurable(Exception):
    """The model cannot be run with noise."""


def same(a: Array, b: Array) -> Array:
    """Return an elementwise equality in which NaN equals NaN."""
    return np.asarray((a == b) | ((a != a) & (b != b)))


def allowance(clean: Array, noisy: Sequence[Array], margin: float = MARGIN) -> Array | None:
    """Return each element's allowed error, from its deviations in the noisy runs.

    It is infinite where noise changes a discrete element, or decides whether a float is finite. The
    result is None if noise changes the shape.
    """
    if any(run.shape != clean.shape for run in noisy):
        return None
    runs = np.stack(list(noisy))
    if clean.dtype.kind not in "fc":
        return np.where(same(runs, clean).all(axis=0), 0.0, np.inf)
    with np.errstate(invalid="ignore", over="ignore"):
        deviation = np.abs(runs.astype(np.result_type(clean.dtype, np.float64)) - clean)
        deviation = np.where(
            same(runs, clean), 0.0, np.where(np.isnan(deviation), np.inf, deviation)
        )
        # Runtimes may flush subnormal numbers to zero.
        return np.asarray(np.maximum(margin * deviation.max(axis=0), np.finfo(clean.dtype).tiny))
