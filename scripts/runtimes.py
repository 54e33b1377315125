"""Runs files as an application would, with neither kconform nor Keras."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")

#: Arrays by name.
Arrays = dict[str, Any]


def _litert(path: str, feed: Arrays) -> Arrays:
    from ai_edge_litert.interpreter import Interpreter

    return dict(Interpreter(path).get_signature_runner()(**feed))


def _onnx(path: str, feed: Arrays) -> Arrays:
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def _openvino(path: str, feed: Arrays) -> Arrays:
    import openvino

    model = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    results = model(feed)
    return {output.any_name: results[output] for output in model.outputs}


RUNTIMES: dict[str, Callable[[str, Arrays], Arrays]]
RUNTIMES = {".tflite": _litert, ".onnx": _onnx, ".xml": _openvino}
