"""The four routes that quantize with LiteRT's converter. Inputs and outputs stay floats."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from tensorflow.core.protobuf import saved_model_pb2

from kconform.core.finding import Stage
from kconform.core.options import QUANTIZE
from kconform.judge.evidence import Port
from kconform.toolchains.litert.flatbuffer import kind_of, numbers
from kconform.toolchains.litert.run import artifact
from kconform.toolchains.litert.twin import with_twin
from kconform.toolchains.tensorflow.saved_model import shared_export
from kconform.worker.calibration import samples_for
from kconform.worker.job import Artifact, Job
from kconform.worker.steps import gives


@gives("converter")
def converter_for(saved_model: str, mode: str) -> Any:
    """Return a new converter. `mode` only keeps the modes from sharing one, as each changes it."""
    return tf.lite.TFLiteConverter.from_saved_model(saved_model, ["serving_default"])


@gives("flatbuffer")
def to_fp16(converter: Any) -> Any:
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.target_spec.supported_types = [tf.float16]
    return converter.convert()


@gives("flatbuffer")
def to_dynamic_range(converter: Any) -> Any:
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    return converter.convert()


@gives("flatbuffer")
def to_int8(converter: Any, samples: Iterable[Any]) -> Any:
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: samples
    return converter.convert()


@gives("flatbuffer")
def to_16x8(converter: Any, samples: Iterable[Any]) -> Any:
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: samples
    converter.target_spec.supported_ops = [
        tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8,
        tf.lite.OpsSet.TFLITE_BUILTINS,
    ]
    return converter.convert()


WEIGHTS_ONLY = {"fp16": to_fp16, "dynamic": to_dynamic_range}
_CALIBRATED = {"int8": to_int8, "16x8": to_16x8}


def quantized(job: Job) -> Artifact:
    return loaded(job, quantized_file(job))


def quantized_file(job: Job) -> Any:
    saved_model = shared_export(job)
    mode = job.options[QUANTIZE]
    converter = job.shared_step(Stage.CONVERT, converter_for, saved_model, mode)
    samples = samples_for(job, _inputs(saved_model))
    if mode in WEIGHTS_ONLY:
        return job.shared_step(Stage.CONVERT, WEIGHTS_ONLY[mode], converter)
    return job.shared_step(Stage.CONVERT, _CALIBRATED[mode], converter, samples)


def loaded(job: Job, flatbuffer: bytes) -> Artifact:
    """Load a quantized flatbuffer, with its twin and a note of the ops that stayed in floats."""
    made = with_twin(artifact(job, flatbuffer), flatbuffer)
    if made.twin and job.options[QUANTIZE] in _CALIBRATED and (left := _in_floats(flatbuffer)):
        return replace(made, notes=[f"these ops were left in floats: {', '.join(left)}"])
    return made


def _inputs(saved_model: str) -> list[Port]:
    saved = saved_model_pb2.SavedModel.FromString(Path(saved_model, "saved_model.pb").read_bytes())
    inputs = saved.meta_graphs[0].signature_def["serving_default"].inputs
    return [
        Port((name,), shape=[None if dim.size < 0 else dim.size for dim in port.tensor_shape.dim])
        for name, port in sorted(inputs.items())
    ]


def _in_floats(flatbuffer: bytes) -> list[str]:
    """Return the kinds of op that give floats, which an integer-only accelerator cannot run."""
    model = schema.ModelT.InitFromPackedBuf(flatbuffer, 0)
    kinds = {
        kind_of(model, op)
        for graph in model.subgraphs
        for op in graph.operators or ()
        if any(graph.tensors[n].type == schema.TensorType.FLOAT32 for n in numbers(op.outputs))
    }
    return sorted(kinds - {"DEQUANTIZE"})
