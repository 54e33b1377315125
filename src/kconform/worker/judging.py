"""Runs a loaded artifact on the calls of a reference, and judges what it gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kconform.core.finding import Kind, Stage
from kconform.core.options import QUANTIZE
from kconform.core.precision import FP16
from kconform.core.result import Status, Verdict
from kconform.judge.binding import bind_inputs
from kconform.judge.evidence import Reference
from kconform.judge.verdict import judge
from kconform.worker.against import within_bounds
from kconform.worker.fitness import with_fitness
from kconform.worker.job import Artifact, Job
from kconform.worker.model.batches import Batch
from kconform.worker.observation import observe, with_placement, with_second_opinion
from kconform.worker.quantized import judge_quantized
from kconform.worker.reference import outputs
from kconform.worker.reference.sensitivity import Sensitivity

_IN_HALF = "it is wrong only where float16 is really computed, as on a GPU; a CPU uses float32"


def judged(reference: Reference, sensitivity: Sensitivity, artifact: Artifact, job: Job) -> Verdict:
    """Run the artifact on the reference's samples, and return its verdict.

    A float16 file that passes is run again with each result really rounded to float16, if its
    runtime can do that.
    """
    expected = outputs.in_precision(reference, sensitivity, artifact.precision)
    given = [batch.variation is None for batch in job.subject.batches]
    expected = within_bounds(expected, artifact.inputs, given)
    if not artifact.has_names:
        expected = _without_names(expected)
    if job.recorded is not None:
        bound = sorted((p, s) for s, p in bind_inputs(expected.inputs, artifact.inputs).items())
        feed = [(artifact.inputs[p].names[0], expected.inputs[s].label) for p, s in bound]
        job.emit("recipe", feed=feed)
    verdict = _run_and_judged(expected, sensitivity, artifact, job)
    if verdict.findings or artifact.in_half is None or artifact.precision is not FP16:
        return verdict
    verdict = _run_and_judged(expected, sensitivity, replace(artifact, run=artifact.in_half), job)
    return verdict.with_notes(_IN_HALF) if verdict.findings else verdict


def _without_names(reference: Reference) -> Reference:
    inputs = [replace(slot, promised=()) for slot in reference.inputs]
    outputs = [replace(slot, promised=(), layer=None) for slot in reference.outputs]
    return replace(reference, inputs=inputs, outputs=outputs)


def _run_and_judged(
    expected: Reference, sensitivity: Sensitivity, artifact: Artifact, job: Job
) -> Verdict:
    seen = observe(artifact, expected, run=not job.subject.case.convert_only)
    if seen.answers and len(seen.answers) == len(expected.samples):
        job.emit("reached", stage=Stage.COMPARE.value)
    # The artifact may share its variables with the model.
    job.subject.reset()
    quantized = bool(seen.answers and (artifact.twin or QUANTIZE in job.options))
    job.emit("judging", can_repeat_alone=not quantized)
    if artifact.loops is not None and expected.samples:
        seen = replace(seen, loops=(sensitivity.loops(len(expected.outputs)), artifact.loops))
    if quantized:
        verdict = judge_quantized(job, sensitivity, artifact, expected, seen)
    else:
        verdict = judge(expected, seen)
        if job.subject.case.setup.fitness:
            verdict = with_fitness(verdict, job, artifact, expected, seen)
    verdict = _with_searched(verdict, job.subject.batches).with_notes(*artifact.notes)
    if verdict.status is Status.PASS:
        verdict = verdict.with_notes(*artifact.advice)
    if any(finding.kind is Kind.VALUES for finding in verdict.findings):
        verdict = _with_overflow(verdict, sensitivity.overflow(artifact.precision))
    verdict = with_second_opinion(verdict, artifact, expected, seen)
    return verdict if seen.breakdown else with_placement(verdict, artifact)


def _with_searched(verdict: Verdict, batches: Sequence[Batch]) -> Verdict:
    """Mark each finding that first shows in a probe as found by a search.

    A finding that is about no particular call counts as one of the first call.
    """
    findings = (replace(f, searched=batches[f.locus.sample].searched) for f in verdict.findings)
    return replace(verdict, findings=tuple(findings))


def _with_overflow(verdict: Verdict, overflow: str | None) -> Verdict:
    """Add to each finding of wrong values where the model overflows, if it does."""
    findings = [
        replace(f, detail=f"{f.detail}; {overflow}") if overflow and f.kind is Kind.VALUES else f
        for f in verdict.findings
    ]
    return replace(verdict, findings=tuple(findings))
