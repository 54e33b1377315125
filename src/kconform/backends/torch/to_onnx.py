"""The `onnx_dynamo` route, and the export of an `.onnx` file by either of torch's exporters."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import Any

import torch

from kconform.backends.torch.module import dynamic_axes, module_and_examples, own_names
from kconform.core.finding import Stage
from kconform.toolchains.onnx.export import delivered
from kconform.toolchains.onnx.run import artifact
from kconform.worker.export import numbered
from kconform.worker.job import Artifact, Job
from kconform.worker.steps import gives


@gives("onnx_model")
def through_dynamo(
    module: Any,
    examples: Any,
    dynamic: Any,
    input_names: Sequence[str],
    output_names: Sequence[str],
    opset: int | None,
) -> Any:
    names = {"input_names": input_names, "output_names": output_names}
    options = {"dynamic_shapes": (dynamic,), "opset_version": opset, "verbose": False}
    program = torch.onnx.export(module, examples, dynamo=True, **names, **options)
    return program.model_proto.SerializeToString()


def _through_torchscript(
    module: Any,
    examples: Any,
    dynamic: Any,
    input_names: Sequence[str],
    output_names: Sequence[str],
    opset: int | None,
) -> bytes:
    """This is the exporter that `model.export` takes for a model with a dynamic axis."""
    axes = {name: list(each) for name, each in zip(input_names, dynamic, strict=True)}
    names = {"input_names": input_names, "output_names": output_names, "dynamic_axes": axes}
    torch.onnx.export(
        module, examples, file := io.BytesIO(), dynamo=False, opset_version=opset, **names
    )
    return file.getvalue()


def _converted(job: Job, exporter: Any, inputs: Sequence[str], outputs: Sequence[str]) -> bytes:
    module, examples = module_and_examples(job)
    dynamic = job.step(Stage.EXPORT, dynamic_axes, job.subject.specs)
    arguments = module, examples, dynamic, inputs, outputs, job.options.get("opset")
    return bytes(job.step(Stage.CONVERT, exporter, *arguments))


def onnx_dynamo(job: Job) -> Artifact:
    return artifact(job, _converted(job, through_dynamo, *own_names(job)))


def export(way: str, job: Job) -> Artifact:
    exporter = through_dynamo if way.endswith("dynamo") else _through_torchscript
    inputs, outputs = map(sorted, numbered.names_of(job.wanted))
    return delivered(job, _converted(job, exporter, inputs, outputs))
