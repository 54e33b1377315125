"""The `onnx` route: Keras' own export, which calls jax2onnx or one of torch's exporters."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from kconform.core.finding import Stage
from kconform.toolchains.onnx.run import artifact
from kconform.worker.job import Artifact, Job
from kconform.worker.steps import gives


@gives("onnx_model")
def export(model: Any, specs: Any, opset: int | None, folder: Path) -> str:
    onnx_model = f"{folder}/model.onnx"
    model.export(onnx_model, "onnx", verbose=False, input_signature=[specs], opset_version=opset)
    return onnx_model


def onnx(job: Job) -> Artifact:
    """The file goes by its path, since large weights lie beside it."""
    arguments = job.subject.model, job.subject.specs, job.options.get("opset"), job.folder
    return artifact(job, job.shared_step(Stage.CONVERT, export, *arguments))
