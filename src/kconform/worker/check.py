"""One check inside the worker: build the case, follow the route, judge what came out."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kconform.core import disk
from kconform.core.case import Case
from kconform.core.errors import DiskFull, InputError
from kconform.core.finding import LOST_IN_A_TRACE, Stage
from kconform.core.layers import layer_settings
from kconform.core.precision import PRECISIONS
from kconform.core.reason import Reason, Why
from kconform.core.result import Status, Verdict
from kconform.core.route import Check, Route
from kconform.judge.allowance import Unmeasurable
from kconform.judge.evidence import NotJudged, Reference, comparable
from kconform.judge.training import Trained, judge_training
from kconform.worker import bundling
from kconform.worker.against import narrowed
from kconform.worker.cache import prepare, reference_of
from kconform.worker.codegen.recipe import recipe_for
from kconform.worker.export import delivery
from kconform.worker.half_precision import precision_of
from kconform.worker.job import Artifact, Driver, Job, NotApplicable
from kconform.worker.judging import judged
from kconform.worker.layerwise import NO_LAYER, first_diverging
from kconform.worker.model import weights
from kconform.worker.model.cut import NothingLeft
from kconform.worker.model.holdout import counted_rows, rows_in
from kconform.worker.model.loading import NotLoaded
from kconform.worker.model.portion import ways_around
from kconform.worker.observation import logged
from kconform.worker.reference.outputs import in_precision
from kconform.worker.reference.sensitivity import Sensitivity
from kconform.worker.search.search import Searcher
from kconform.worker.server import emit, imported, progress
from kconform.worker.steps import Breakdown
from kconform.worker.trace.changes import CannotChange


def run(check: dict[str, Any], record: bool) -> dict[str, Any]:
    """Run one check, and return its verdict as JSON. With `record`, emit its steps for a script."""
    try:
        return asdict(_checked(Check.from_json(check), record))
    except MemoryError:
        return asdict(Verdict.inconclusive(Reason.of(Why.OUT_OF_MEMORY)))


def measure_alone(check: dict[str, Any]) -> None:
    """Measure each output's allowance in each precision, as the judge does, but run no route."""
    asked = Check.from_json(check)
    original = prepare(asked.original or reference_of(asked.case))
    for precision in PRECISIONS:
        for sample in in_precision(original.computed[0], original.sensitivity, precision).samples:
            for expected in sample.outputs:
                progress()
                with contextlib.suppress(Unmeasurable):
                    expected.allowance(False)


def _checked(asked: Check, record: bool) -> Verdict:
    emit("import")
    drive = _driver(asked.route)
    emit("reference")
    try:
        original = prepare(asked.original or reference_of(asked.case))
        reference = original.computed[0]
        prepared = prepare(asked.case)
    except NothingLeft:
        return Verdict(reason=Reason.of(Why.NOTHING_LEFT))
    except CannotChange as why:
        return Verdict(reason=Reason.of(Why.CANNOT_CHANGE, str(why)))
    emit("model", **prepared.description, outputs=[slot.label for slot in reference.outputs])
    if record:
        emit("recipe", **recipe_for(prepared.subject))
    with tempfile.TemporaryDirectory() as folder:
        job = Job(
            Path(folder),
            emit,
            asked.device,
            recorded=set() if record else None,
            subject=prepared.subject,
            options=dict(asked.route.options),
            calibrates=asked.route.calibrated,
            put_off_past=asked.put_off_past,
        )
        if asked.route.writes:
            wanted, reference = delivery.demands(original, asked.route)
            emit("interface", **asdict(wanted))
            job = replace(job, wanted=wanted)
            drive = delivery.anywhere(drive)
        try:
            if asked.search:
                return _searched(reference, drive, job, asked)
            if asked.bundle:
                return bundling.written(
                    asked, reference, original.sensitivity, _artifact(drive, job), job
                )
            verdict = _verdict(reference, original.sensitivity, drive, job)
        except NotApplicable as error:
            verdict = Verdict(reason=error.reason)
        except NotJudged as error:
            verdict = Verdict.inconclusive(error.reason)
        except Breakdown as breakdown:
            verdict = Verdict((logged(breakdown),))
        if verdict.status in (Status.FAIL, Status.INCONCLUSIVE):
            # Look for a full disk while the route's files still take up their room.
            disk.require_room(str(verdict))
        if asked.route.writes:
            return delivery.kept_if_right(verdict, job, asked.keep)
        return _of_a_trace(verdict) if asked.case.changes else verdict


def _of_a_trace(verdict: Verdict) -> Verdict:
    """Return the verdict without the aspects that a changed trace does not keep."""
    lost = LOST_IN_A_TRACE
    return replace(
        verdict,
        findings=tuple(finding for finding in verdict.findings if finding.kind not in lost),
        aspects={kind: status for kind, status in verdict.aspects.items() if kind not in lost},
    )


def given_rows(case: dict[str, Any], calibrated: bool) -> list[int]:
    """Return how many rows the user gave, and on how many unseen ones a file would be measured."""
    subject = prepare(Case.from_json(case)).subject
    if subject.made_up:
        return [0, 0]
    batches = subject.batches
    distinct = not subject.eager.stateful
    given = {id(batch.feed): batch.feed for batch in batches if batch.variation is None}
    total = sum(map(rows_in, given.values()))
    if calibrated and not any(batch.held_out for batch in batches):
        return [total, 0]
    unseen = sum(int(rows.sum()) for rows in counted_rows(batches, calibrated, distinct).values())
    return [total, min(total, unseen)]


def saved_weights(case: dict[str, Any], folder: str) -> str:
    """Write the model's weights into the folder, and return the file's path."""
    return weights.saved(prepare(Case.from_json(case)).subject, Path(folder))


def refusal(case: dict[str, Any]) -> str | None:
    """Return why Keras itself does not build or run the model, or None if it does."""
    try:
        doubt = prepare(Case.from_json(case)).computed[0].doubt
    except DiskFull:
        raise
    except InputError as error:
        return str(error)
    return doubt.text if doubt and doubt.code is Why.KERAS_RAISED else None


def layers_around(case: dict[str, Any], blockers: list[str]) -> list[Any]:
    """Return the ways to leave these layers out, each as layers for `--from` and `--until`."""
    return list(ways_around(prepare(Case.from_json(case)).subject.model, blockers))


def names_of(case: dict[str, Any]) -> list[list[str]]:
    """Return the names of the model's inputs and outputs, with places for those that have none."""
    reference = prepare(Case.from_json(case)).computed[0]
    inputs = (s.label if s.promised else f"input[{n}]" for n, s in enumerate(reference.inputs))
    return [sorted(inputs), sorted(slot.label for slot in reference.outputs)]


def fixed_shapes(check: dict[str, Any]) -> list[Any]:
    """Return the shapes to which an `--against` artifact fixes the model's dynamic inputs."""
    asked = Check.from_json(check)
    subject = prepare(asked.case).subject
    with tempfile.TemporaryDirectory() as folder:
        job = Job(Path(folder), lambda event, **content: None, asked.device, subject=subject)
        try:
            return narrowed(subject.inputs, _driver(asked.route)(job).inputs, subject.feeds[0])
        except Breakdown:
            return []


def diverging_layer(check: dict[str, Any], sample: int) -> str:
    """Return a note on the first layer whose result an `--against` artifact gets wrong."""
    asked = Check.from_json(check)
    subject = prepare(asked.case).subject
    with tempfile.TemporaryDirectory() as folder:
        job = Job(Path(folder), lambda event, **content: None, asked.device, subject=subject)
        try:
            return first_diverging(subject, _driver(asked.route)(job), subject.feeds[sample])
        except (Breakdown, NotJudged) as error:
            why = error.finding.detail if isinstance(error, Breakdown) else error
            return f"{NO_LAYER}: {why}"


def first_call(case: dict[str, Any], path: str) -> dict[str, Any] | None:
    """Load a saved model, call it once, and write its inputs and outputs to `path`.

    The caller compares them with the model object that it saved. The result has the arrays' names
    and the layers' settings, or under `not_loaded` why the model does not load. It is None if Keras
    raises, or if the call would change the state of the caller's model.
    """
    try:
        subject = prepare(Case.from_json(case)).subject
    except NotLoaded as error:
        return {"not_loaded": error.cause}
    outputs = subject.eager.outputs(subject.feeds[0])
    if outputs is None or subject.eager.stateful:
        return None
    fed = {f"in{n}": each for n, each in enumerate(subject.arrays(subject.feeds[0]))}
    given = {f"out{n}": each for n, each in enumerate(outputs)}
    arrays: Any = {
        name: comparable(value).astype("S") if value.dtype == object else value
        for name, value in (fed | given).items()
    }
    np.savez(path, **arrays)
    settings = layer_settings(subject.model)
    return {"inputs": subject.pack([*fed]), "outputs": [*given], "settings": settings}


def _driver(route: Route) -> Callable[[Job], Any]:
    first = route.target or route.loads_on
    return partial(imported(route.driver), first) if first else imported(route.driver)


def _verdict(reference: Reference, sensitivity: Sensitivity, drive: Driver, job: Job) -> Verdict:
    """Convert the job's model, and judge the result against the reference.

    The reference may come from another model, such as the same one without a remedy.
    """
    artifact = drive(job)
    job.emit("reached", stage=Stage.RUN.value)
    if isinstance(artifact, Trained):
        job.emit("reached", stage=Stage.COMPARE.value)
        job.emit("judging")
        return judge_training(artifact)
    artifact = replace(artifact, precision=precision_of(artifact, reference, job))
    return judged(reference, sensitivity, artifact, job)


def _artifact(drive: Driver, job: Job) -> Artifact:
    artifact = drive(job)
    assert isinstance(artifact, Artifact)
    return artifact


def _searched(reference: Reference, drive: Driver, job: Job, asked: Check) -> Verdict:
    """Convert the job's model, and search for inputs on which the result is wrong."""
    assert asked.search is not None

    def load() -> Artifact:
        artifact = _artifact(drive, replace(job, folder=Path(tempfile.mkdtemp(dir=job.folder))))
        # These were already judged with the samples.
        artifact = replace(artifact, placement=None, second_opinion=None, loops=None)
        return replace(artifact, precision=precision_of(artifact, reference, job))

    return Searcher(job, reference, load, asked.route.calibrated).answer(asked.search)
