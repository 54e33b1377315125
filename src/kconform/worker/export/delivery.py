"""Hands an exported file to the controller, if its values were judged and are right."""

from __future__ import annotations

import shutil
import tempfile
import timeit
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from kconform.core.finding import Kind
from kconform.core.options import QUANTIZE
from kconform.core.reason import Reason, Why
from kconform.core.result import Status, Verdict
from kconform.judge.evidence import Answer, Array
from kconform.worker.export import numbered
from kconform.worker.job import Artifact, Driver, Job
from kconform.worker.server import progress

_MOST_TIMED, _TIMED_SECONDS = 20, 0.1


def anywhere(drive: Driver) -> Driver:
    """An export is about the file, so it does not matter how much of it a delegate takes."""

    def driver(job: Job) -> Artifact:
        artifact = drive(job)
        assert isinstance(artifact, Artifact)
        # A model's own fake quantization must not get the wider allowance of a quantized file.
        twin = artifact.twin if QUANTIZE in job.options else None
        run = artifact.run and partial(_noted, artifact.run, job)
        return replace(artifact, run=run, placement=None, twin=twin)

    return driver


def _noted(run: Callable[[Sequence[Array]], Answer], job: Job, arrays: Sequence[Array]) -> Answer:
    if not job.calls:
        job.calls.append(partial(run, [array.copy() for array in arrays]))
    return run(arrays)


def _latency(job: Job) -> float | None:
    """Return the seconds of the first call, at its quickest. An evaluator's say nothing."""
    if not job.calls or job.device == "evaluator":
        return None
    times: list[float] = []
    while len(times) < 2 or (len(times) < _MOST_TIMED and sum(times) < _TIMED_SECONDS):
        progress()
        times.append(timeit.timeit(job.calls[0], number=1))
    return min(times)


def kept_if_right(verdict: Verdict, job: Job, keep: str | None) -> Verdict:
    if verdict.status is not Status.PASS:
        return verdict
    if doubt := _doubt(verdict, job):
        return verdict.in_doubt(doubt)
    if keep:
        latency = _latency(job)
        folder = shutil.move(str(numbered.folder_of(job)), tempfile.mkdtemp(dir=keep))
        job.emit("file", folder=folder, latency=latency)
    return verdict


def _doubt(verdict: Verdict, job: Job) -> Reason | None:
    if Kind.VALUES not in verdict.aspects:
        return Reason(Why.OTHER, "the case sets CONVERT_ONLY, so its values cannot be judged")
    for slot in job.subject.inputs:
        for axis, sizes in enumerate(zip(*job.wanted.fed[slot.label], strict=True)):
            if slot.shape and slot.shape[axis] is None and len(set(sizes)) < 2:
                return Reason(
                    Why.ONE_SIZE,
                    "Keras itself takes no other size that was tried "
                    f"for the dynamic axis {axis} of {slot.label!r}",
                )
    return None
