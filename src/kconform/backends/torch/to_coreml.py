"""The `coreml` route, and the export of an `.mlpackage`: coremltools on a traced module."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import coremltools as ct

from kconform.backends.torch.module import module_and_examples, own_names, trace
from kconform.core.finding import Stage
from kconform.toolchains.coreml.convert import shapes_of
from kconform.toolchains.coreml.export import delivered, require_valid_names
from kconform.toolchains.coreml.run import artifact
from kconform.worker.export import numbered
from kconform.worker.job import Artifact, Job
from kconform.worker.steps import gives


@gives("types")
def bounded(examples: Any, input_names: Sequence[str], shapes: Sequence[Sequence[Any]]) -> Any:
    sizes = [[n if isinstance(n, int) else ct.RangeDim(*n) for n in shape] for shape in shapes]
    dtypes = [example.numpy().dtype.type for example in examples]
    return list(map(ct.TensorType, input_names, sizes, dtypes))


@gives("package")
def convert(traced: Any, types: Any, output_names: Sequence[str], folder: Path) -> str:
    options = {"compute_precision": ct.precision.FLOAT32, "skip_model_load": True}
    named = list(map(ct.TensorType, output_names))
    converted = ct.convert(traced, "pytorch", types, named, convert_to="mlprogram", **options)
    converted.save(package := f"{folder}/converted.mlpackage")
    return package


def _converted(job: Job, inputs: Sequence[str], outputs: Sequence[str]) -> str:
    module, examples = module_and_examples(job)
    traced = job.step(Stage.CONVERT, trace, module, examples)
    types = job.step(Stage.CONVERT, bounded, examples, inputs, shapes_of(job))
    return job.step(Stage.CONVERT, convert, traced, types, outputs, job.folder)


def coreml(job: Job) -> Artifact:
    return artifact(job, _converted(job, *own_names(job)))


def export(way: str, job: Job) -> Artifact:
    require_valid_names(job.wanted)
    inputs, outputs = numbered.names_of(job.wanted)
    return delivered(job, _converted(job, sorted(inputs), sorted(outputs)), outputs)
