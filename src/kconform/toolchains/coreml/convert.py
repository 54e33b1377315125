"""The `coreml` and `coreml_fp16` routes: an ML Program, judged as it was saved."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import coremltools as ct

from kconform.core.finding import Stage
from kconform.toolchains.coreml.run import artifact
from kconform.worker.job import Artifact, Job
from kconform.worker.shared_trace import shared_trace
from kconform.worker.steps import gives


@gives("types")
def bounded(traced: Any, precision: str) -> Any:
    # Left to itself, the converter bounds dynamic dimensions at 2.
    return [
        ct.TensorType(t.op.name, [ct.RangeDim(1, 4096) if n is None else n for n in t.shape])
        for t in traced.inputs[: len(traced.inputs) - len(traced.captured_inputs)]
    ]


@gives("types")
def bounded_and_typed(traced: Any, precision: str) -> Any:
    # Before coremltools 7, an input that is described without a dtype is a float.
    return [
        ct.TensorType(
            t.op.name,
            [ct.RangeDim(1, 4096) if n is None else n for n in t.shape],
            t.dtype.as_numpy_dtype,
        )
        for t in traced.inputs[: len(traced.inputs) - len(traced.captured_inputs)]
    ]


@gives("types")
def inferred() -> Any:
    return None


@gives("package")
def convert(traced: Any, types: Any, precision: str, folder: Path) -> str:
    options = {"compute_precision": ct.precision[precision], "skip_model_load": True}
    converted = ct.convert([traced], "tensorflow", types, convert_to="mlprogram", **options)
    converted.save(package := f"{folder}/" + precision + ".mlpackage")
    return package


def coreml(job: Job) -> Artifact:
    return artifact(job, converted(job, shared_trace(job), "FLOAT32"))


def coreml_fp16(job: Job) -> Artifact:
    return artifact(job, converted(job, shared_trace(job), "FLOAT16"))


def converted(job: Job, traced: Any, precision: str) -> str:
    if any(None in (slot.shape or ()) for slot in job.subject.inputs):
        old = int(ct.__version__.split(".")[0]) < 7
        # The converter writes into these, so each precision gets its own.
        types = job.shared_step(
            Stage.CONVERT, bounded_and_typed if old else bounded, traced, precision
        )
    else:
        types = job.shared_step(Stage.CONVERT, inferred)
    return job.shared_step(Stage.CONVERT, convert, traced, types, precision, job.folder)
