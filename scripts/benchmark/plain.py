"""The script that a user would write: export to each format, run it, and call `allclose`.

    python plain.py CASE.py...

It prints one line for each check. It has no Core ML values, which Linux gives nobody else.
"""

from __future__ import annotations

import os
import runpy
import sys
import tempfile
from collections.abc import Callable
from typing import Any

os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")

import coremltools as ct
import keras
import numpy as np
import onnxruntime as ort
import openvino as ov
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

Feed = dict[str, Any]


def traced(model: Any) -> Any:
    specs = [tf.TensorSpec(t.shape, t.dtype, t.name) for t in model.inputs]
    function = tf.function(lambda *x: model(list(x) if len(x) > 1 else x[0], training=False))
    return function.get_concrete_function(*specs)


def concrete(model: Any, feed: Feed, folder: str) -> Any:
    return traced(model)(*map(tf.constant, feed.values()))


def saved_model(model: Any, feed: Feed, folder: str) -> Any:
    model.export(folder, verbose=False)
    loaded = tf.saved_model.load(folder)
    return loaded.signatures["serving_default"](**{k: tf.constant(v) for k, v in feed.items()})


def keras_file(model: Any, feed: Feed, folder: str) -> Any:
    model.save(f"{folder}/model.keras")
    values = list(feed.values())
    return keras.saving.load_model(f"{folder}/model.keras")(values if values[1:] else values[0])


def litert(model: Any, feed: Feed, folder: str) -> Any:
    model.export(folder, verbose=False)
    converter = tf.lite.TFLiteConverter.from_saved_model(folder, ["serving_default"])
    return Interpreter(model_content=converter.convert()).get_signature_runner()(**feed)


def onnx(model: Any, feed: Feed, folder: str) -> Any:
    model.export(f"{folder}/model.onnx", "onnx", verbose=False)
    session = ort.InferenceSession(f"{folder}/model.onnx")
    return dict(zip([p.name for p in session.get_outputs()], session.run(None, feed), strict=True))


def coreml(model: Any, feed: Feed, folder: str) -> Any:
    options = {"compute_precision": ct.precision.FLOAT32, "skip_model_load": True}
    ct.convert([traced(model)], "tensorflow", **options).save(f"{folder}/model.mlpackage")


def openvino(model: Any, feed: Feed, folder: str) -> Any:
    model.export(folder, verbose=False)
    settings = {"INFERENCE_PRECISION_HINT": "f32"}
    return ov.compile_model(ov.convert_model(folder), "CPU", settings)(feed)


ROUTES: list[Callable[[Any, Feed, str], Any]]
ROUTES = [concrete, saved_model, keras_file, litert, onnx, coreml, openvino]


def main() -> None:
    for path in sys.argv[1:]:
        case = runpy.run_path(path)
        model, given = case["build"](), case["inputs"]()
        feed = {tensor.name: given[tensor.name] for tensor in model.inputs}
        values = list(feed.values())
        for route in ROUTES:
            try:
                if route is ROUTES[0]:
                    expected = model(values if values[1:] else values[0], training=False)
                with tempfile.TemporaryDirectory() as folder:
                    actual = route(model, feed, folder)
                close = actual is None or all(
                    np.allclose(actual[key], value, 1e-4, 1e-5) for key, value in expected.items()
                )
                print("check", route.__name__, "pass" if close else "fail")
            except Exception as error:
                print("check", route.__name__, "error", type(error).__name__)


if __name__ == "__main__":
    main()
