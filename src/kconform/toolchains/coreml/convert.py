"""The `coreml` and `coreml_fp16` routes: an ML Program, judged as it was saved."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import coremltools as ct

from kconform.core.finding import Stage
from kconform.toolchains.coreml.run import artifact
from kconform.worker.job import Artifact, Job
from kconform.worker.shared_trace import shared_trace
from kconform.worker.steps import gives

#: The size of an axis or, for a dynamic one, its minimum, maximum and default.
Axis = int | tuple[int, int, int]
#: The maximum of a dynamic axis is at least this.
_LEAST_BOUND = 4096


@gives("types")
def bounded(traced: Any, precision: str, shapes: Sequence[Sequence[Any]]) -> Any:
    # Left to itself, the converter bounds dynamic dimensions at 2.
    return [
        ct.TensorType(t.op.name, [n if isinstance(n, int) else ct.RangeDim(*n) for n in shape])
        for t, shape in zip(traced.inputs, shapes, strict=False)
    ]


@gives("types")
def bounded_and_typed(traced: Any, precision: str, shapes: Sequence[Sequence[Any]]) -> Any:
    # Before coremltools 7, an input that is described without a dtype is a float.
    return [
        ct.TensorType(
            t.op.name,
            [n if isinstance(n, int) else ct.RangeDim(*n) for n in shape],
            t.dtype.as_numpy_dtype,
        )
        for t, shape in zip(traced.inputs, shapes, strict=False)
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


def shapes_of(job: Job) -> tuple[tuple[Axis, ...], ...]:
    """Return each input's axes. A dynamic one has room for twice the largest size that is fed.

    Its default is the size in the first batch. Apple's runtime compiles a package at its default
    sizes, so those must be sizes that the model takes.
    """
    first, *others = job.subject.batches
    feeds = [first.feed, *(batch.feed for batch in others if batch.variation)]
    shapes = []
    for slot in job.subject.inputs:
        fed = zip(*(feed[slot.label].shape for feed in feeds), strict=True)
        axes = zip(slot.shape or (), fed, strict=True)
        shapes.append(tuple(_range(sizes) if size is None else size for size, sizes in axes))
    return tuple(shapes)


def _range(sizes: Sequence[int]) -> Axis:
    power_of_two = 1 << (2 * max(sizes) - 1).bit_length()
    return 1, max(_LEAST_BOUND, power_of_two), max(1, sizes[0])


def input_types(job: Job, traced: Any, precision: str) -> Any:
    """Return the input descriptions for the converter, or None if no size is dynamic.

    The converter changes these objects, so each precision gets its own.
    """
    if not any(None in (slot.shape or ()) for slot in job.subject.inputs):
        return job.shared_step(Stage.CONVERT, inferred)
    step = bounded_and_typed if int(ct.__version__.split(".")[0]) < 7 else bounded
    return job.shared_step(Stage.CONVERT, step, traced, precision, shapes_of(job))


def converted(job: Job, traced: Any, precision: str) -> str:
    """Convert a trace at this precision, and return the path of the package."""
    types = input_types(job, traced, precision)
    return job.shared_step(Stage.CONVERT, convert, traced, types, precision, job.folder)
