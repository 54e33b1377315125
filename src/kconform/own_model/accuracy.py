"""Says whether an artifact is near enough to Keras to ship, and if not, why."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from kconform.checking.checker import Checked
from kconform.core.finding import Finding, Kind, Locus, mismatch
from kconform.core.fitness import LOST_ERROR, MOST_LOST, Fitness, Limits, OutputFitness
from kconform.core.reason import Reason, Why
from kconform.core.result import Status

#: Clipping is named as the cause from this share of a tensor on.
_CLIPPED = 0.01
_OUTSIDE = "the inputs lie outside the calibrated range"


def with_accuracy(result: Checked, limits: Limits) -> Checked:
    """Adds a finding for each output that is past the user's limits, or else past the default."""
    verdict, fitness = result.verdict, result.verdict.fitness
    # Of wrong values, neither rounding nor the user's calibration is the cause.
    if fitness is None or not fitness.outputs or verdict.aspects.get(Kind.VALUES) is Status.FAIL:
        return result
    findings = tuple(_findings(fitness, limits))
    if limits.min_agreement is not None and not _ranked(fitness):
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
    elif verdict.aspects and not fitness.made_up:
        verdict = replace(verdict, aspects={**verdict.aspects, Kind.ACCURACY: Status.PASS})
    return replace(result, verdict=verdict)


def _ranked(fitness: Fitness) -> list[OutputFitness]:
    """What `--min-agreement` bears on: probabilities and labels, or else what may be logits."""
    outputs = [output for output in fitness.outputs if output.agreement is not None]
    return [output for output in outputs if output.classes] or outputs


def _findings(fitness: Fitness, limits: Limits) -> Iterator[Finding]:
    for output in fitness.outputs:
        least = limits.min_agreement if output in _ranked(fitness) else None
        for what, expected, actual in _shortfalls(output, least, limits.max_error):
            detail = f"{output.output}: {what}; {cause(fitness)}"
            yield mismatch(Kind.ACCURACY, detail, Locus(), expected, actual, output=output.output)


def _shortfalls(
    output: OutputFitness, least: float | None, most: float | None
) -> Iterator[tuple[str, float, float | None]]:
    agreement, error, most = output.agreement, output.error, most if output.floats else None
    if least is not None and agreement is not None and agreement < least:
        yield f"top-1 agreement {agreement:.1%}, under your limit of {least:.1%}", least, agreement
    if most is not None and (error is None or error > most):
        size = "not finite" if error is None else f"{error:.2%} of its range"
        yield f"the worst error is {size}, over your limit of {most:.2%}", most, error
    if least is None and most is None and output.lost > MOST_LOST:
        how = (
            "get another class"
            if output.classes
            else f"are off by over {LOST_ERROR:.0%} of its range"
        )
        yield f"{output.lost:.0%} of the rows {how}", MOST_LOST, output.lost


def cause(fitness: Fitness) -> str:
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
