"""Tells whether the inputs could have revealed a fault, from an error planted in the weights."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from kconform.core.reason import Reason, Why
from kconform.judge.allowance import Unmeasurable, same
from kconform.judge.evidence import Array, Expected
from kconform.judge.values import Comparison, error_between, signal_of

#: A shift that exceeds both this share of the output's largest value and this absolute size is far
#: outside the usual allowances of fp32.
_CLEAR_SHARE, _CLEAR_SIZE = 1e-3, 1e-4


def shift_between(before: Array, after: Array) -> Array:
    """Return how far each element moved: infinity if it is discrete, or if the shape changed."""
    if before.shape != after.shape:
        return np.full(before.shape, np.inf)
    if before.dtype.kind in "fc":
        return error_between(before, after)
    return np.where(same(before, after), 0.0, np.inf)


def is_clear(value: Array, shift: Array) -> bool:
    """Return whether the shift is so large that the usual allowances could not hide it."""
    largest = signal_of(value) if value.dtype.kind in "fc" else 0.0
    return bool(shift.max(initial=0) > max(_CLEAR_SHARE * largest, _CLEAR_SIZE))


def blind_output(label: str) -> Reason:
    return Reason.of(Why.BLIND, f"{label} would pass even with every weight 10% off")


def is_blind(runs: Iterable[tuple[Expected, Comparison]]) -> bool:
    """Return whether an output would have passed the planted error in every run that tried it."""
    tried = [(each, each.shift, seen) for each, seen in runs if each.shift is not None]
    if any(is_clear(e.value, shift) and shift.max() > c.allowance for e, shift, c in tried):
        return False
    try:
        allowances = ((shift, each.allowance(False)) for each, shift, _ in tried if shift.any())
        caught = any(a is not None and a.shape == s.shape and (s > a).any() for s, a in allowances)
    except Unmeasurable:
        # Without an allowance only equal values pass.
        caught = True
    return bool(tried) and not caught
