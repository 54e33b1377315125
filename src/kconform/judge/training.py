"""Judges the weights that a route trained, against the step that Keras takes."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kconform.core.finding import Kind, Locus, mismatch
from kconform.core.reason import Reason, Why
from kconform.core.result import Margin, Status, Verdict
from kconform.judge.allowance import Unmeasurable
from kconform.judge.evidence import Array, Expected
from kconform.judge.values import Comparison, compare

#: A part of the step counts as checked if it moves some weight by this many allowances.
CLEARANCE = 2.0


@dataclass(frozen=True)
class TrainingStep:
    """One training step in Keras. Each sequence has an entry for each trainable weight."""

    names: Sequence[str]
    before: Sequence[Array]
    after: Sequence[Expected]
    #: The length of `model.losses`.
    penalties: int
    #: Returns the weights after the same step, with the penalties at these positions left out.
    without: Callable[[Container[int]], Sequence[Array]]


@dataclass(frozen=True)
class Trained:
    """What a route that trains gives in place of an artifact."""

    step: TrainingStep
    weights: Sequence[Array]


def judge_training(trained: Trained) -> Verdict:
    step, weights = trained.step, trained.weights
    expected_shapes = [value.shape for value in step.before]
    shapes = [value.shape for value in weights]
    if shapes != expected_shapes:
        detail = f"expected weights of shapes {expected_shapes}, got {shapes}"
        return Verdict(
            (mismatch(Kind.SHAPE, detail, Locus(), expected_shapes, shapes),),
            {Kind.SHAPE: Status.FAIL},
        )
    try:
        if lost := _lost_penalties(step, weights):
            return lost
        doubt = next(_blind_spots(step), None)
    except Unmeasurable as error:
        doubt = f"no allowance: {error}"
    comparisons = list(map(compare, step.after, weights))
    verdict = _measured(step, comparisons)
    if wrong := [i for i, comparison in enumerate(comparisons) if comparison.mismatch]:
        finding = comparisons[wrong[0]].finding(step.names[wrong[0]], Locus(output=wrong[0]))
        return replace(verdict, findings=(finding,), aspects={Kind.VALUES: Status.FAIL})
    if doubt := doubt or next((each.doubt for each in comparisons if each.doubt), None):
        reason = Reason(Why.OTHER, doubt)
        return replace(verdict, aspects={Kind.VALUES: Status.INCONCLUSIVE}, reason=reason)
    # A penalty that depends on no weight does not change the step, so it cannot be checked.
    aspects = {Kind.VALUES: Status.PASS}
    if _matter(step, range(step.penalties)):
        aspects[Kind.LOSSES] = Status.PASS
    return replace(verdict, aspects=aspects)


def _lost_penalties(step: TrainingStep, weights: Sequence[Array]) -> Verdict | None:
    """Return a failing verdict if the weights are wrong, but match a step with fewer penalties."""
    count = step.penalties
    if not count or not any(each.mismatch for each in _first_look(step, _values(step), weights)):
        return None
    guesses: dict[str, Container[int]] = {f"all penalties (of {count})": range(count)}
    if count > 1:
        guesses |= {f"model.losses[{i}] (of {count})": [i] for i in range(count)}
    for what, left_out in guesses.items():
        rest = _first_look(step, step.without(left_out), weights)
        if not any(each.mismatch for each in rest):
            comparisons = _first_look(step, _values(step), weights)
            index = next(i for i, each in enumerate(comparisons) if each.mismatch)
            finding = comparisons[index].finding(step.names[index], Locus(output=index))
            detail = f"the weights are those of a step without {what}: {finding.detail}"
            aspects = {Kind.VALUES: Status.PASS, Kind.LOSSES: Status.FAIL}
            findings = (replace(finding, kind=Kind.LOSSES, detail=detail),)
            return replace(_measured(step, rest), findings=findings, aspects=aspects)
    return None


def _blind_spots(step: TrainingStep) -> Iterator[str]:
    """Yield a description of each part of the step that a route could leave out unnoticed."""
    bare = step.without(range(step.penalties)) if step.penalties else _values(step)
    if not _apart(step, step.before, _values(step)):
        yield "the step moves no weight by more than its allowance"
    elif not all(map(np.array_equal, step.before, bare)) and not _apart(step, step.before, bare):
        yield "beside the penalties, the loss moves no weight by more than its allowance"
    for index in range(step.penalties):
        if _matter(step, [index]) and not _apart(step, step.without([index]), _values(step)):
            yield f"model.losses[{index}] moves no weight by more than its allowance"


def _values(step: TrainingStep) -> list[Array]:
    return [expected.value for expected in step.after]


def _matter(step: TrainingStep, penalties: Sequence[int]) -> bool:
    """Return whether leaving out these penalties changes any weight."""
    return bool(penalties) and not all(map(np.array_equal, step.without(penalties), _values(step)))


def _apart(step: TrainingStep, one: Sequence[Array], other: Sequence[Array]) -> bool:
    """Return whether two sets of weights differ somewhere by clearly more than the allowance."""
    allowances = (expected.allowance(False) for expected in step.after)
    return any(
        allowed is not None and (np.abs(a - b) > CLEARANCE * allowed).any()
        for a, b, allowed in zip(one, other, allowances, strict=True)
    )


def _first_look(
    step: TrainingStep, wanted: Sequence[Array], weights: Sequence[Array]
) -> list[Comparison]:
    """Compare weights using only the first few noisy runs, without the confirming runs."""

    def look(expected: Expected, value: Array, actual: Array) -> Comparison:
        allowed = expected.allowance(False)
        return compare(Expected(value, lambda confirm: allowed), actual)

    return list(map(look, step.after, wanted, weights))


def _measured(step: TrainingStep, comparisons: Sequence[Comparison]) -> Verdict:
    """Return a verdict that has only the margins and the count of unjudged elements."""
    margins = (
        Margin(name, each.error, each.allowance)
        for name, each in zip(step.names, comparisons, strict=True)
        if each.judged or each.mismatch
    )
    return Verdict(unjudged=sum(each.unjudged for each in comparisons), margins=tuple(margins))
