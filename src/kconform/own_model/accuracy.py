"""Says whether an artifact is near enough to Keras to ship, and if not, why."""

from __future__ import annotations

from dataclasses import replace

from kconform.checking.checker import Checked
from kconform.core.finding import Finding, Kind, Locus, mismatch
from kconform.core.fitness import LOST_ERROR, Bearing, Fitness, Limits, missed, ranked
from kconform.core.reason import Reason, Why
from kconform.core.result import Status

#: Clipping is named as the cause from this share of a tensor on.
_CLIPPED = 0.01
_OUTSIDE = "the inputs lie outside the calibrated range"


def with_accuracy(result: Checked, limits: Limits) -> Checked:
    """Return the result with a finding for each output past the user's or the default limits."""
    verdict, fitness = result.verdict, result.verdict.fitness
    # If the values are wrong, neither rounding nor the user's calibration is the cause.
    if fitness is None or not fitness.outputs or verdict.aspects.get(Kind.VALUES) is Status.FAIL:
        return result
    findings = tuple(_finding(each, fitness) for each in missed(fitness.outputs, limits))
    verdict = replace(verdict, fitness=replace(fitness, limits=limits))
    if limits.min_agreement is not None and not ranked(fitness.outputs):
        note = "--min-agreement bears on no output, since none holds scores or labels"
        verdict = replace(verdict, notes=(*verdict.notes, note))
    if findings and fitness.made_up:
        # Inputs that nobody gave say nothing of the inputs that the artifact is for.
        reason = Reason.of(Why.MADE_UP, findings[0].detail)
        if verdict.reason:
            reason = Reason(verdict.reason.code, f"{verdict.reason}; {reason}")
        aspects = {**verdict.aspects, Kind.ACCURACY: Status.INCONCLUSIVE}
        verdict = replace(verdict, aspects=aspects, reason=reason)
    elif findings:
        aspects = {**verdict.aspects, Kind.ACCURACY: Status.FAIL}
        verdict = replace(verdict, aspects=aspects, findings=verdict.findings + findings)
    elif verdict.aspects and not (fitness.made_up or fitness.seen):
        verdict = replace(verdict, aspects={**verdict.aspects, Kind.ACCURACY: Status.PASS})
    return replace(result, verdict=verdict)


def is_unfit(result: Checked) -> bool:
    return result.verdict.aspects.get(Kind.ACCURACY) is Status.FAIL


def _finding(bearing: Bearing, fitness: Fitness) -> Finding:
    output = bearing.output.output
    detail = f"{output}: {_shortfall(bearing)}; {cause(fitness)}"
    return mismatch(Kind.ACCURACY, detail, Locus(), bearing.limit, bearing.figure, output=output)


def _shortfall(bearing: Bearing) -> str:
    figure, limit = bearing.figure, bearing.limit
    if bearing.name == "min_agreement":
        return f"top-1 agreement {figure:.1%}, under your limit of {limit:.1%}"
    if bearing.name == "max_error":
        size = "not finite" if figure is None else f"{figure:.2%} of its range"
        return f"the worst error is {size}, over your limit of {limit:.2%}"
    if bearing.output.classes:
        return f"{figure:.0%} of the rows get another class"
    return f"{figure:.0%} of the rows are off by over {LOST_ERROR:.0%} of its range"


def cause(fitness: Fitness) -> str:
    """Return in words the likeliest reason why a file is not accurate enough."""
    if inputs := [each for each in fitness.clipped_inputs if each.share >= _CLIPPED]:
        parts = (
            f"{c.share:.0%} of {c.name} is clipped to {c.low:.3g} to {c.high:.3g}" for c in inputs
        )
        return f"{_OUTSIDE} ({', '.join(parts)})"
    if not fitness.layers:
        return "its weights or activations are rounded too coarsely"
    if (layer := fitness.layers[0]).clipped >= _CLIPPED:
        return (
            f"{layer.clipped:.0%} of {layer.layer} is clipped, so {_OUTSIDE}, "
            "unless that op's range is fixed"
        )
    return (
        f"rounding loses most in {layer.layer}, which alone leaves an SQNR of {layer.sqnr:.0f} dB"
    )
