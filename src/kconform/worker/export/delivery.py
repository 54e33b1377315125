"""Hands an exported file to the controller, if its values were judged and are right."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial

from kconform.core.finding import Kind
from kconform.core.interface import Feature, Interface
from kconform.core.options import INTEGER_ONLY, QUANTIZE
from kconform.core.patterns import Action
from kconform.core.reason import Reason, Why
from kconform.core.result import Status, Verdict
from kconform.core.route import Route
from kconform.judge.evidence import Answer, Array, Port, Reference
from kconform.remedies import UNROLLED
from kconform.worker.against import adapted
from kconform.worker.cache import Prepared
from kconform.worker.export import numbered
from kconform.worker.export.names import demanded, interface_of
from kconform.worker.job import Artifact, Driver, Job
from kconform.worker.latency import latency
from kconform.worker.search.domain import promised_domain


def demands(original: Prepared, route: Route) -> tuple[Interface, Reference]:
    """Return what the model's file must take and give, and the reference that holds it to that."""
    reference, subject = original.computed[0], original.subject
    wanted = interface_of(reference, subject.input_order, promised_domain(subject, route))
    return replace(wanted, stateful=subject.eager.stateful), demanded(reference, wanted)


def anywhere(drive: Driver) -> Driver:
    """An export is about the file, so it does not matter how much of it a delegate takes."""

    def driver(job: Job) -> Artifact:
        artifact = drive(job)
        assert isinstance(artifact, Artifact)
        # A model's own fake quantization must not get the wider allowance of a quantized file.
        twin = artifact.twin if QUANTIZE in job.options else None
        run = artifact.run and partial(_noted, artifact.run, job)
        artifact = replace(artifact, run=run, placement=None, twin=twin)
        if UNROLLED in job.subject.case.remedies:
            artifact = replace(artifact, loops=None)
        if INTEGER_ONLY not in job.options:
            return artifact
        job.emit("interface", **asdict(_in_integers(job, artifact)))
        return adapted(job.subject.inputs, artifact)

    return driver


def _in_integers(job: Job, artifact: Artifact) -> Interface:
    """Return the interface with the dtypes and the scales of the ports that are quantized."""
    dtype = "int16" if job.options[QUANTIZE] == "16x8" else "int8"

    def scaled(features: Sequence[Feature], ports: Sequence[Port]) -> tuple[Feature, ...]:
        scales = {port.names[0]: port.quantization for port in ports}
        return tuple(
            replace(each, dtype=dtype, quantization=scales[each.name])
            if scales.get(each.name)
            else each
            for each in features
        )

    inputs = scaled(job.wanted.inputs, artifact.inputs)
    outputs = scaled(job.wanted.outputs, artifact.outputs or ())
    return replace(job.wanted, inputs=inputs, outputs=outputs)


def _noted(run: Callable[[Sequence[Array]], Answer], job: Job, arrays: Sequence[Array]) -> Answer:
    if not job.calls:
        job.calls.append(partial(run, [array.copy() for array in arrays]))
    return run(arrays)


def latency_of(job: Job) -> float | None:
    return latency(job.calls[0], job.device) if job.calls else None


def kept_if_right(verdict: Verdict, job: Job, keep: str | None) -> Verdict:
    if verdict.status is not Status.PASS:
        return verdict
    if doubt := _doubt(verdict, job):
        return verdict.in_doubt(doubt)
    if keep:
        seconds = latency_of(job)
        folder = shutil.move(str(numbered.folder_of(job)), tempfile.mkdtemp(dir=keep))
        job.emit("file", folder=folder, latency=seconds)
    return verdict


def _doubt(verdict: Verdict, job: Job) -> Reason | None:
    if Kind.VALUES not in verdict.aspects:
        return Reason(Why.OTHER, "the case sets CONVERT_ONLY, so its values cannot be judged")
    if any(change.action is Action.CUT for change in job.subject.case.changes):
        # What a cut leaves is only evidence, and its inputs may take a single size.
        return None
    for slot in job.subject.inputs:
        for axis, sizes in enumerate(zip(*job.wanted.fed[slot.label], strict=True)):
            if slot.shape and slot.shape[axis] is None and len(set(sizes)) < 2:
                return Reason(
                    Why.ONE_SIZE,
                    "Keras itself takes no other size that was tried "
                    f"for the dynamic axis {axis} of {slot.label!r}",
                )
    return None
