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
#: An element is near a pole if it is this many times as large as its output's median.
_NEAR_A_POLE = 10


class Unmeasurable(Exception):
    """The model cannot be run with noise."""


def same(a: Array, b: Array) -> Array:
    """Return an elementwise equality in which NaN equals NaN."""
    return np.asarray((a == b) | ((a != a) & (b != b)))


def allowance(clean: Array, noisy: Sequence[Array], margin: float = MARGIN) -> Array | None:
    """Return each element's allowed error, from its deviations in the noisy runs.

    It is infinite where noise changes a discrete element, decides whether a float is finite, or
    takes it across a pole. The result is None if noise changes the shape.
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
        if clean.dtype.kind == "f":
            deviation = np.where(_crosses_a_pole(clean, runs), np.inf, deviation)
        # Runtimes may flush subnormal numbers to zero.
        return np.asarray(np.maximum(margin * deviation.max(axis=0), np.finfo(clean.dtype).tiny))


def _crosses_a_pole(clean: Array, runs: Array) -> Array:
    """Return a mask of the elements that some run takes from huge to huge with the other sign.

    Their divisor is about zero, so a run between those two can give any value.
    """
    size = np.abs(clean)
    flipped = np.where(np.sign(runs) == -np.sign(clean), np.minimum(np.abs(runs), size), 0)
    usual = float(np.median(size)) if flipped.any() else 0.0
    return np.asarray(flipped.max(axis=0) > (_NEAR_A_POLE * usual or np.inf))
