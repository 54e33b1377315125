"""Runs files as an application would, with neither kconform nor Keras."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")

#: Arrays by name.
Arrays = dict[str, Any]
Runner = Callable[[Arrays], Arrays]


def _litert(path: str) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(path).get_signature_runner()
    return lambda feed: dict(runner(**feed))


def _onnx(path: str) -> Runner:
    import onnxruntime

    # One thread, as LiteRT takes by default.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = [output.name for output in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(None, feed), strict=True))


def _openvino(path: str) -> Runner:
    import openvino

    model = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})

    def run(feed: Arrays) -> Arrays:
        results = model(feed)
        return {output.any_name: results[output] for output in model.outputs}

    return run


#: For each extension, what loads a file.
LOADERS: dict[str, Callable[[str], Runner]] = {
    ".tflite": _litert,
    ".onnx": _onnx,
    ".xml": _openvino,
}
