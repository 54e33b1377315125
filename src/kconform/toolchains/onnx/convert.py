"""The ONNX routes: four ways to tf2onnx."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any
from unittest import mock

import tf2onnx

from kconform.core.finding import Stage
from kconform.toolchains.onnx.run import artifact
from kconform.toolchains.tensorflow.saved_model import shared_export
from kconform.worker.job import Artifact, Job, require_keras_3
from kconform.worker.shared_trace import shared_function
from kconform.worker.steps import gives


@gives("onnx_model")
def from_function(function: Any, opset: int | None) -> Any:
    proto, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=opset)
    return proto.SerializeToString()


@gives("onnx_model")
def from_keras(model: Any, specs: Any, opset: int | None) -> Any:
    proto, _ = tf2onnx.convert.from_keras(model, input_signature=[specs], opset=opset)
    return proto.SerializeToString()


@gives("onnx_model")
def export(model: Any, specs: Any, opset: int | None, folder: Path) -> bytes:
    model.export(f"{folder}/model.onnx", "onnx", input_signature=[specs], opset_version=opset)
    return Path(folder, "model.onnx").read_bytes()


@gives("onnx_model")
def from_saved_model(saved_model: str, opset: int | None, folder: Path) -> bytes:
    # This is `python -m tf2onnx.convert`. It has no other documented way to take a SavedModel.
    command = ["tf2onnx", "--saved-model", saved_model, "--output", f"{folder}/model.onnx"]
    if opset:
        command.append(f"--opset={opset}")
    with mock.patch("sys.argv", command):
        tf2onnx.convert.main()
    return Path(folder, "model.onnx").read_bytes()


def onnx(job: Job) -> Artifact:
    function, opset = shared_function(job), job.options.get("opset")
    # tf2onnx copies the graph before each optimizer, so that it can go on if that one raises.
    # A pack of several models saves that time: if it fails, its models are converted one by one.
    with mock.patch.dict(os.environ, {"TF2ONNX_CATCH_ERRORS": "FALSE"} if job.packed else {}):
        converted = job.shared_step(Stage.CONVERT, from_function, function, opset)
    return artifact(job, converted)


def onnx_keras(job: Job) -> Artifact:
    model, specs = job.subject.model, job.subject.specs
    names = getattr(model, "output_names", None)
    try:
        return artifact(
            job, job.shared_step(Stage.CONVERT, from_keras, model, specs, job.options.get("opset"))
        )
    finally:
        # from_keras renames repeated outputs, and does not restore the names when it fails.
        if getattr(model, "output_names", None) != names:
            model.output_names = names


def onnx_export(job: Job) -> Artifact:
    require_keras_3(job)
    model, specs = job.subject.model, job.subject.specs
    return artifact(
        job,
        job.shared_step(Stage.CONVERT, export, model, specs, job.options.get("opset"), job.folder),
    )


def onnx_saved_model(job: Job) -> Artifact:
    arguments = shared_export(job), job.options.get("opset"), job.folder
    return artifact(job, job.shared_step(Stage.CONVERT, from_saved_model, *arguments))
