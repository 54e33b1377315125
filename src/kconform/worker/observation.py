"""Runs an artifact on the reference's inputs, and adds to a verdict how it ran."""

from __future__ import annotations

import sys
from dataclasses import replace

from kconform.core.finding import Finding, Kind, Locus, Stage, mismatch
from kconform.core.reason import Reason, Why
from kconform.core.result import Status, Verdict
from kconform.judge.binding import in_port_order
from kconform.judge.evidence import Answer, Expected, NotJudged, Reference, comparable
from kconform.judge.values import compare
from kconform.judge.verdict import Observation
from kconform.worker.job import Artifact
from kconform.worker.server import progress
from kconform.worker.steps import Breakdown


def observe(artifact: Artifact, expected: Reference, run: bool = True) -> Observation:
    """Run the artifact on each sample, and return its answers up to the first call that fails."""
    seen = Observation(artifact.inputs, artifact.outputs, listing=artifact.listing)
    if not run or artifact.run is None:
        return seen
    if not expected.samples:
        return replace(seen, not_run=expected.doubt)
    slots = in_port_order(expected.inputs, artifact.inputs)
    if len(slots) < len(artifact.inputs):
        names = [port.names[0] for port in artifact.inputs]
        detail = f"expected {len(expected.inputs)} inputs, got {len(names)}: {names}"
        finding = mismatch(
            Kind.SHAPE, detail, Locus(side="inputs"), len(expected.inputs), len(names)
        )
        return replace(seen, breakdown=replace(finding, stage=Stage.LOAD))
    answers: list[Answer] = []
    for number, sample in enumerate(expected.samples):
        # Copies, since a runtime may write into the memory that it is given.
        arrays = [sample.feed[slot.label].copy() for slot in slots]
        try:
            progress()
            answer = artifact.run(arrays)
            ports = [replace(port, value=comparable(port.value)) for port in answer.outputs]
            answers.append(replace(answer, outputs=ports))
        except NotJudged as error:
            return replace(seen, answers=answers, not_run=error.reason)
        except Breakdown as breakdown:
            finding = logged(breakdown)
            finding = replace(
                finding, detail=finding.detail + sample.where, locus=Locus(number, sample.batch)
            )
            return replace(seen, answers=answers, breakdown=finding)
    return replace(seen, answers=answers)


def logged(breakdown: Breakdown) -> Finding:
    """Print the breakdown's traceback to the worker's log, and return its finding."""
    print(breakdown.traceback, file=sys.stderr)
    return breakdown.finding


def with_placement(verdict: Verdict, artifact: Artifact) -> Verdict:
    """Add to the verdict where the model ran.

    A run that fell back on the CPU shows nothing about its device, so it keeps only its failures.
    """
    if artifact.placement is None:
        return verdict
    placement = artifact.placement()
    if placement.used_device:
        if not placement.note:
            return verdict
        return replace(verdict, notes=(*verdict.notes, placement.note))
    failed = {kind: status for kind, status in verdict.aspects.items() if status is Status.FAIL}
    reason = Reason.of(Why.FELL_BACK, placement.note or "the device did not take the model")
    return Verdict(verdict.findings, failed, reason, fitness=verdict.fitness)


def with_second_opinion(
    verdict: Verdict, artifact: Artifact, expected: Reference, seen: Observation
) -> Verdict:
    """Compare kconform's Core ML evaluator with Apple's runtime, and note any disagreement.

    They must agree within the model's own allowance.
    """
    if artifact.second_opinion is None or not seen.answers:
        return verdict
    other = observe(replace(artifact, run=artifact.second_opinion), expected)
    if other.breakdown:
        return _with_disagreement(verdict, other.breakdown.detail)
    for sample, real, evaluated in zip(expected.samples, seen.answers, other.answers, strict=False):
        for promised, port, twin in zip(
            sample.outputs, real.outputs, evaluated.outputs, strict=False
        ):
            assert port.value is not None and twin.value is not None
            if port.value.shape == promised.value.shape:
                comparison = compare(Expected(port.value, promised.allowance), twin.value)
                if comparison.mismatch:
                    return _with_disagreement(verdict, port.names[0] + comparison.detail)
    return verdict


def _with_disagreement(verdict: Verdict, detail: str) -> Verdict:
    noted = verdict.with_notes(f"the evaluator disagrees with Core ML: {detail}")
    return replace(noted, evaluator_disagrees=True)
