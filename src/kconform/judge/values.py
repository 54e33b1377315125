"""Compares one tensor with the reference."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kconform.core.finding import Finding, Kind, Locus, mismatch
from kconform.judge.allowance import MARGIN, Unmeasurable, same
from kconform.judge.evidence import Array, Expected

#: Without an allowance nothing inexact passes, and only this share of the signal is a finding.
GROSS_ERROR = 0.01
#: How many elements a known issue records of what its witness gives.
PINNED = 8


@dataclass(frozen=True)
class Comparison:
    #: SHAPE or VALUES, if the tensors differ.
    mismatch: Kind | None = None
    #: Follows the tensor's label in a finding.
    detail: str = ""
    judged: int = 0
    unjudged: int = 0
    #: Why the tensor can be neither passed nor failed.
    doubt: str | None = None
    #: The error and allowance of the element that is farthest out.
    error: float | None = 0.0
    allowance: float = 0.0
    #: For a script that shows the mismatch: the element to compare, if not all, and its allowance.
    index: tuple[int, ...] | None = None
    tolerance: float = 0.0
    #: The first wrong element and its two values, or the two shapes.
    first: tuple[int, ...] | None = None
    sides: tuple[Any, Any] = (None, None)
    given: tuple[str, ...] = ()

    def finding(self, label: str, locus: Locus, where: str = "") -> Finding:
        assert self.mismatch is not None
        locus = replace(locus, index=self.index, allowance=self.tolerance, given=self.given)
        detail = f"{label}{self.detail}{where}"
        return mismatch(self.mismatch, detail, locus, *self.sides, output=label, index=self.first)


def compare(expected: Expected, actual: Array) -> Comparison:
    reference = expected.value
    if actual.shape == reference.shape and same(reference, actual).all():
        return Comparison(judged=reference.size)
    if expected.limit and reference.dtype.kind in "fc":
        atol, rtol = expected.limit
        size = np.abs(np.where(np.isfinite(reference), reference, 0)).astype(np.float64)
        return _within(reference, actual, np.asarray(atol + rtol * size), trusted=True)
    try:
        for preview in expected.previews():
            comparison = _within(reference, actual, preview)
            # More runs cannot fail what a preview passes. They tell how near the limit it is.
            passes = not (comparison.mismatch or comparison.doubt) and comparison.judged
            if _is_plain_pass(comparison) or (passes and expected.is_costly()):
                return comparison
        comparison = _within(reference, actual, expected.allowance(False))
        if comparison.mismatch:
            comparison = _within(reference, actual, expected.allowance(True))
    except Unmeasurable as error:
        gross = GROSS_ERROR * signal_of(reference) if reference.dtype.kind in "fc" else 0.0
        comparison = _within(reference, actual, np.full(reference.shape, gross))
        if not comparison.mismatch:
            return Comparison(unjudged=reference.size, doubt=f"no allowance: {error}")
    return comparison


def _is_plain_pass(comparison: Comparison) -> bool:
    """Every element is judged, and is no farther out than the noise itself, with no margin."""
    if comparison.mismatch or comparison.unjudged or comparison.error is None:
        return False
    return comparison.error * MARGIN <= comparison.allowance


def _within(
    reference: Array, actual: Array, allowance: Array | None, trusted: bool = False
) -> Comparison:
    """An allowance as wide as the signal judges nothing, unless it is the user's own."""
    if allowance is None:
        return Comparison(unjudged=reference.size, doubt="rounding decides an output's shape")
    if actual.shape != reference.shape:
        detail = f": expected shape {reference.shape}, got {actual.shape}"
        return Comparison(Kind.SHAPE, detail, sides=(reference.shape, actual.shape))
    judged = np.isfinite(allowance)
    wrong = ~same(reference, actual) & judged
    error = error_between(reference, actual)
    if reference.dtype.kind in "fc":
        wrong &= error > allowance
        exact = allowance <= np.finfo(reference.dtype).tiny
        judged = exact | trusted | (allowance < signal_of(reference))
    comparison = Comparison(judged=int(judged.sum()), unjudged=int((~judged).sum()))
    if not (judged | wrong).any():
        return comparison
    with np.errstate(all="ignore"):
        shares = np.where((judged | wrong) & (error > 0), error / allowance, 0)
    worst = np.unravel_index(np.argmax(shares), shares.shape)
    size = float(error[worst]) if np.isfinite(error[worst]) else None
    comparison = replace(comparison, error=size, allowance=_shown(allowance[worst]))
    if not wrong.any():
        return comparison
    index = tuple(int(i) for i in np.argwhere(wrong)[0])
    place = f"[{','.join(map(str, index))}]" if index else ""
    limit = f"allowance {allowance[index]:.2g}" if _shown(allowance[index]) else "must be exact"
    sides = str(reference[index]), str(actual[index])
    detail = (
        f"{place}: expected {sides[0]}, got {sides[1]} "
        f"({limit}; {int(wrong.sum())} of {wrong.size} elements wrong)"
    )
    comparison = replace(comparison, mismatch=Kind.VALUES, detail=detail, first=index, sides=sides)
    given = actual.ravel()[int(np.argmax(wrong)) :][:PINNED]
    comparison = replace(comparison, given=tuple(map(str, given)))
    if error[wrong].max() > 2 * allowance.max():
        return replace(comparison, tolerance=_shown(allowance.max()))
    return replace(comparison, index=tuple(map(int, worst)), tolerance=_shown(allowance[worst]))


def error_between(reference: Array, actual: Array) -> Array:
    """Infinite where a NaN or an infinity is on one side only."""
    equal = same(reference, actual)
    if reference.dtype.kind not in "biufc":
        return np.where(equal, 0.0, np.inf)
    with np.errstate(invalid="ignore", over="ignore"):
        error = np.abs(actual.astype(np.result_type(actual.dtype, np.float64)) - reference)
    # Integers past 2**53 can differ where their doubles do not.
    error = np.maximum(error, reference.dtype.kind in "iu")
    return np.where(equal, 0.0, np.where(np.isnan(error), np.inf, error))


def _shown(allowance: float) -> float:
    """The allowance for flushing subnormal numbers counts as none."""
    return float(allowance) if allowance > 1e-37 else 0.0


def signal_of(reference: Array) -> float:
    return float(np.abs(reference[np.isfinite(reference)]).max(initial=0))
