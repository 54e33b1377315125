"""Compares one tensor with the reference."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kconform.core.finding import Finding, Kind, Locus, mismatch
from kconform.judge.allowance import MARGIN, Unmeasurable, same
from kconform.judge.evidence import Array, Expected

#: If no allowance can be measured, an error over this share of the signal is a finding. Any smaller
#: one leaves the tensor inconclusive.
GROSS_ERROR = 0.01
#: The number of its witness's wrong values that a known issue records.
PINNED = 8
#: An allowance up to this size only covers subnormal numbers that a runtime flushes to zero.
_NEGLIGIBLE = 1e-37


@dataclass(frozen=True)
class Comparison:
    """The result of comparing one tensor with the reference."""

    #: SHAPE or VALUES, if the tensors differ.
    mismatch: Kind | None = None
    #: The text that follows the tensor's label in a finding.
    detail: str = ""
    judged: int = 0
    unjudged: int = 0
    #: Why the tensor can be neither passed nor failed.
    doubt: str | None = None
    #: The error and allowance of the element that uses most of its allowance.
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
    """Compare a tensor with the reference, measuring no more of the allowance than it takes."""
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
            # More runs only widen the allowance, so they cannot fail what a preview passes. They
            # would only show better how near the limit it is.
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
    """Return whether every element is judged, and is within the noise even without the margin."""
    if comparison.mismatch or comparison.unjudged or comparison.error is None:
        return False
    return comparison.error * MARGIN <= comparison.allowance


def _within(
    reference: Array, actual: Array, allowance: Array | None, trusted: bool = False
) -> Comparison:
    """Compare two tensors with this allowance for each element.

    An element whose allowance is as wide as the signal counts as unjudged, unless the allowance is
    `trusted` because the user set it.
    """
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
    # A script can compare the whole tensor with one tolerance if the error is well past them all.
    if error[wrong].max() > 2 * allowance.max():
        return replace(comparison, tolerance=_shown(allowance.max()))
    return replace(comparison, index=tuple(map(int, worst)), tolerance=_shown(allowance[worst]))


def error_between(reference: Array, actual: Array) -> Array:
    """Return each element's absolute error. It is infinite if only one side is NaN or infinite."""
    equal = same(reference, actual)
    if reference.dtype.kind not in "biufc":
        return np.where(equal, 0.0, np.inf)
    with np.errstate(invalid="ignore", over="ignore"):
        error = np.abs(actual.astype(np.result_type(actual.dtype, np.float64)) - reference)
    if reference.dtype.kind in "iu":
        # Integers past 2**53 can differ where their doubles do not.
        error = np.maximum(error, 1.0)
    return np.where(equal, 0.0, np.where(np.isnan(error), np.inf, error))


def _shown(allowance: float) -> float:
    """Return an allowance as it is reported: 0 if it allows only for flushed subnormal numbers."""
    return float(allowance) if allowance > _NEGLIGIBLE else 0.0


def signal_of(reference: Array) -> float:
    """Return the largest magnitude among the finite elements."""
    return float(np.abs(reference[np.isfinite(reference)]).max(initial=0))
