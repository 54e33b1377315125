"""The routes that quantize with onnxruntime's tools. Inputs and outputs stay floats."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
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
from kconform.toolchains.onnx.run import inputs_of, with_its_twin
from kconform.toolchains.onnx.session import load
from kconform.worker.calibration import samples_for
from kconform.worker.job import Artifact, Job, NotApplicable
from kconform.worker.shared_trace import shared_function
from kconform.worker.steps import Breakdown, gives


@gives("onnx_model")
def pre_process(onnx_model: bytes, skip_symbolic_shape: bool, folder: Path) -> bytes:
    source, target = Path(folder, "plain.onnx"), Path(folder, "prepared.onnx")
    source.write_bytes(onnx_model)
    quantization.quant_pre_process(
        str(source), str(target), skip_symbolic_shape=skip_symbolic_shape
    )
    return target.read_bytes()


@gives("onnx_model")
def to_dynamic_range(onnx_model: bytes, folder: Path) -> bytes:
    source, target = Path(folder, "float.onnx"), Path(folder, "dynamic.onnx")
    source.write_bytes(onnx_model)
    # With 7-bit weights, no sum saturates on an x86 processor without VNNI.
    quantization.quantize_dynamic(source, target, per_channel=True, reduce_range=True)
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


ACTIVATIONS = {"int8": "QInt8", "16x8": "QInt16"}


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
    if not is_usable(job, onnx_model):
        # The judge will say why, which the quantizer's own error would only obscure.
        return onnx_model
    if mode == "fp16":
        return job.shared_step(Stage.CONVERT, to_fp16, onnx_model, samples)
    onnx_model = prepared(job, onnx_model)
    if mode == "dynamic":
        return job.shared_step(Stage.CONVERT, to_dynamic_range, onnx_model, folder)
    with working_in(folder):
        if job.device == "tensorrt":
            return job.shared_step(Stage.CONVERT, to_symmetric, onnx_model, samples, folder)
        return job.shared_step(
            Stage.CONVERT, to_static, onnx_model, samples, ACTIVATIONS[mode], folder
        )


def prepared(job: Job, onnx_model: bytes) -> bytes:
    """Return the model after the pre-processing of onnxruntime's guide, which 1.12 lacks.

    Its symbolic shape inference gives up on many graphs, and the guide then has it skipped.
    """
    if not hasattr(quantization, "quant_pre_process"):
        return onnx_model
    unrecorded, skip = replace(job, recorded=None), False
    try:
        with working_in(job.folder):
            unrecorded.shared_step(Stage.CONVERT, pre_process, onnx_model, skip, job.folder)
    except Breakdown:
        skip = True
    return job.shared_step(Stage.CONVERT, pre_process, onnx_model, skip, job.folder)


@contextlib.contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """onnxruntime's tools leave files of fixed names in the working directory."""
    before = Path.cwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


def is_usable(job: Job, onnx_model: bytes) -> bool:
    """The model is loaded once, however often a search for float layers quantizes it."""
    try:
        return job.shared_step(Stage.LOAD, _count_inputs, onnx_model) <= len(job.subject.inputs)
    except Breakdown:
        return False


def _count_inputs(onnx_model: bytes) -> int:
    return len(load(onnx_model).get_inputs())
