"""One check inside the worker: build the case, follow the route, judge what came out."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from kconform.core import disk
from kconform.core.finding import Kind
from kconform.core.result import OUT_OF_MEMORY, Status, Verdict
from kconform.core.route import Check, Route
from kconform.judge.binding import bind_inputs
from kconform.judge.evidence import NotJudged
from kconform.judge.training import Trained, judge_training
from kconform.judge.verdict import judge
from kconform.worker.against import narrowed
from kconform.worker.cache import Prepared, prepare
from kconform.worker.codegen.recipe import recipe_for
from kconform.worker.job import Breakdown, Driver, Job, NotApplicable
from kconform.worker.model.cut import NothingLeft
from kconform.worker.observation import logged, observe, with_placement, with_second_opinion
from kconform.worker.reference import outputs
from kconform.worker.server import emit, imported


def run(check: dict[str, Any], record: bool) -> dict[str, Any]:
    try:
        return asdict(_checked(Check.from_json(check), record))
    except MemoryError:
        return asdict(Verdict.inconclusive(OUT_OF_MEMORY))


def _checked(asked: Check, record: bool) -> Verdict:
    emit("import")
    drive = _driver(asked.route)
    emit("reference")
    try:
        original = asked.original and prepare(asked.original)
        prepared = prepare(asked.case)
    except NothingLeft:
        return Verdict(reason="nothing is left of the model")
    emit("model", **prepared.description)
    if record:
        emit("recipe", **recipe_for(prepared.subject))
    with tempfile.TemporaryDirectory() as folder:
        options, recorded = dict(asked.route.options), set[str]() if record else None
        job = Job(prepared.subject, Path(folder), emit, asked.device, options, recorded)
        try:
            verdict = _verdict(original or prepared, drive, job)
        except NotApplicable as reason:
            verdict = Verdict(reason=str(reason))
        except NotJudged as reason:
            verdict = Verdict.inconclusive(str(reason))
        except Breakdown as breakdown:
            verdict = Verdict((logged(breakdown),))
        if verdict.status in (Status.FAIL, Status.INCONCLUSIVE):
            # Now, while the route's files still take up their room.
            disk.require_room(str(verdict))
        return verdict


def fixed_shapes(check: dict[str, Any]) -> list[Any]:
    """For `--against`: the sizes to which the artifact fixes the model's dynamic inputs."""
    asked = Check.from_json(check)
    subject = prepare(asked.case).subject
    with tempfile.TemporaryDirectory() as folder:
        job = Job(subject, Path(folder), lambda event, **content: None, asked.device)
        try:
            return narrowed(subject.inputs, _driver(asked.route)(job).inputs)
        except Breakdown:
            return []


def _driver(route: Route) -> Callable[[Job], Any]:
    return partial(imported(route.driver), route.target) if route.target else imported(route.driver)


def _verdict(prepared: Prepared, drive: Driver, job: Job) -> Verdict:
    """`prepared` gives the reference. The job has the model to convert, which may be another."""
    artifact = drive(job)
    if isinstance(artifact, Trained):
        job.emit("judging")
        return judge_training(artifact)
    sensitivity = prepared.sensitivity
    expected = outputs.in_precision(prepared.reference, sensitivity, artifact.precision)
    if job.recorded is not None:
        bound = sorted((p, s) for s, p in bind_inputs(expected.inputs, artifact.inputs).items())
        feed = [(artifact.inputs[p].names[0], expected.inputs[s].label) for p, s in bound]
        job.emit("recipe", feed=feed)
    seen = observe(artifact, expected, run=not job.subject.case.convert_only)
    # The artifact may share its variables with the model.
    job.subject.reset()
    job.emit("judging")
    if artifact.loops is not None and expected.samples:
        seen = replace(seen, loops=(sensitivity.loops(len(expected.outputs)), artifact.loops))
    verdict = judge(expected, seen)
    if any(finding.kind is Kind.VALUES for finding in verdict.findings):
        verdict = _with_overflow(verdict, sensitivity.overflow(artifact.precision))
    verdict = with_second_opinion(verdict, artifact, expected, seen)
    return verdict if seen.breakdown else with_placement(verdict, artifact)


def _with_overflow(verdict: Verdict, overflow: str | None) -> Verdict:
    findings = [
        replace(f, detail=f"{f.detail}; {overflow}") if overflow and f.kind is Kind.VALUES else f
        for f in verdict.findings
    ]
    return replace(verdict, findings=tuple(findings))
