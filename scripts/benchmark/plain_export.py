"""The least that anyone would do: load a model, convert it with the plain toolchain, run it once.

    python plain_export.py CASE.py OUT

CASE.py defines `build()`.
"""

from __future__ import annotations

import os
import runpy
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")

import numpy as np
import tensorflow as tf

#: Sizes for dynamic axes, by the rank of the input.
_SIZES = {2: (1, 16), 3: (1, 16, 16), 4: (1, 224, 224, 3)}


def _ones(tensor: Any) -> Any:
    sizes = zip(tensor.shape, _SIZES[len(tensor.shape)], strict=True)
    return np.ones([own or usual for own, usual in sizes], tensor.dtype)


def _traced(model: Any) -> Any:
    specs = tf.nest.map_structure(lambda t: tf.TensorSpec(t.shape, t.dtype, t.name), model.input)
    return tf.function(lambda x: model(x, training=False), input_signature=[specs])


def litert(model: Any, feed: dict[str, Any], out: str) -> None:
    from ai_edge_litert.interpreter import Interpreter

    with tempfile.TemporaryDirectory() as folder:
        # An LSTM of any batch size does not convert, so the plain way is to fix that size.
        if any("LSTM" in type(layer).__name__ for layer in model.layers):
            converter = _at_fixed_sizes(model, feed)
        else:
            model.export(folder, verbose=False)
            converter = tf.lite.TFLiteConverter.from_saved_model(folder, ["serving_default"])
        Path(out).write_bytes(converter.convert())
    interpreter = Interpreter(out)
    ports = {
        port["index"]: next(value for name, value in feed.items() if name in port["name"])
        for port in interpreter.get_input_details()
    }
    for index, value in ports.items():
        interpreter.resize_tensor_input(index, value.shape)
    interpreter.allocate_tensors()
    for index, value in ports.items():
        interpreter.set_tensor(index, value)
    interpreter.invoke()


def _at_fixed_sizes(model: Any, feed: dict[str, Any]) -> Any:
    specs = [tf.TensorSpec(value.shape, value.dtype, name) for name, value in feed.items()]
    traced = tf.function(lambda x: model(x, training=False)).get_concrete_function(*specs)
    return tf.lite.TFLiteConverter.from_concrete_functions([traced])


def onnx(model: Any, feed: dict[str, Any], out: str) -> None:
    import onnxruntime
    import tf2onnx

    function = _traced(model)
    tf2onnx.convert.from_function(function, function.input_signature, output_path=out)
    onnxruntime.InferenceSession(out).run(None, feed)


def openvino(model: Any, feed: dict[str, Any], out: str) -> None:
    import openvino as ov

    with tempfile.TemporaryDirectory() as folder:
        model.export(folder, verbose=False)
        ov.save_model(ov.convert_model(folder), out, compress_to_fp16=False)
    ov.compile_model(out, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})([*feed.values()])


FORMATS: dict[str, Callable[[Any, dict[str, Any], str], None]]
FORMATS = {".tflite": litert, ".onnx": onnx, ".xml": openvino}


def main() -> None:
    case, out = sys.argv[1:]
    model = runpy.run_path(case)["build"]()
    feed = {tensor.name: _ones(tensor) for tensor in model.inputs}
    FORMATS[Path(out).suffix](model, feed, out)
    print("weights", 4 * model.count_params())


if __name__ == "__main__":
    main()
