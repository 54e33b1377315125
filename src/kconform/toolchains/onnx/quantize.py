"""The routes that quantize with onnxruntime's tools. Inputs and outputs stay floats."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnx
from onnxruntime import quantization

from kconform.core.finding import Stage
from kconform.core.options import QUANTIZE
from kconform.core.reason import Why
from kconform.toolchains.onnx.convert import from_function
from kconform.toolchains.onnx.half import to_fp16
from kconform.toolchains.onnx.run import inputs_of, load, with_its_twin
from kconform.worker.calibration import samples_for
from kconform.worker.job import Artifact, Job, NotApplicable
from kconform.worker.shared_trace import shared_function
from kconform.worker.steps import Breakdown, gives


@gives("onnx_model")
def to_dynamic_range(onnx_model: bytes, folder: Path) -> bytes:
    source, target = Path(folder, "float.onnx"), Path(folder, "dynamic.onnx")
    source.write_bytes(onnx_model)
    # With 7-bit weights, no sum saturates on an x86 processor without VNNI.
    quantization.quantize_dynamic(source, target, reduce_range=True)
    return target.read_bytes()


@gives("onnx_model")
def to_static(onnx_model: bytes, samples: Iterable[Any], activations: str, folder: Path) -> bytes:
    feeds = iter(samples)
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    # With 7-bit weights, no sum saturates on an x86 processor without VNNI.
    options = {"activation_type": quantization.QuantType[activations], "reduce_range": True}
    source, target = Path(folder, "float.onnx"), Path(folder, "static.onnx")
    source.write_bytes(onnx_model)
    quantization.quantize_static(source, target, reader, per_channel=True, **options)
    return target.read_bytes()


@gives("onnx_model")
def to_symmetric(onnx_model: bytes, samples: Iterable[Any], folder: Path) -> bytes:
    feeds = iter(samples)
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    # TensorRT takes no zero point but 0, and no bias in int32.
    options = {"ActivationSymmetric": True, "QuantizeBias": False}
    source, target = Path(folder, "float.onnx"), Path(folder, "symmetric.onnx")
    source.write_bytes(onnx_model)
    quantization.quantize_static(source, target, reader, per_channel=True, extra_options=options)
    return target.read_bytes()


_ACTIVATIONS = {"int8": "QInt8", "16x8": "QInt16"}


def quantized(job: Job) -> Artifact:
    return with_its_twin(job, quantized_file(job))


def quantized_file(job: Job) -> Any:
    function, opset = shared_function(job), job.options.get("opset")
    onnx_model = job.shared_step(Stage.CONVERT, from_function, function, opset)
    ports = inputs_of(onnx.load_model_from_string(onnx_model))
    return converted(job, onnx_model, samples_for(job, ports))


def converted(job: Job, onnx_model: bytes, samples: Iterable[Any]) -> Any:
    mode, folder = job.options[QUANTIZE], job.folder
    if job.device == "tensorrt" and mode in ("dynamic", "16x8"):
        raise NotApplicable("TensorRT takes only static, symmetric int8", Why.UNSUPPORTED)
    if not _is_usable(job, onnx_model):
        # The judge will say why, which the quantizer's own error would only obscure.
        return onnx_model
    if mode == "fp16":
        return job.shared_step(Stage.CONVERT, to_fp16, onnx_model, samples)
    if mode == "dynamic":
        return job.shared_step(Stage.CONVERT, to_dynamic_range, onnx_model, folder)
    # onnxruntime 1.12 calibrates through a file of a fixed name in the working directory.
    before = Path.cwd()
    os.chdir(folder)
    try:
        if job.device == "tensorrt":
            return job.shared_step(Stage.CONVERT, to_symmetric, onnx_model, samples, folder)
        return job.shared_step(
            Stage.CONVERT, to_static, onnx_model, samples, _ACTIVATIONS[mode], folder
        )
    finally:
        os.chdir(before)


def _is_usable(job: Job, onnx_model: bytes) -> bool:
    try:
        session = job.attempt(Stage.LOAD, load, onnx_model)
    except Breakdown:
        return False
    return len(session.get_inputs()) <= len(job.subject.inputs)
