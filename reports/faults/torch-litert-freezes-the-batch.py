"""torch/litert/xnnpack: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import os

if __name__ == "__main__":
    os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np


def build():
    x = keras.Input((2, 3), name="x")
    y = x[..., 1:, None]
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]], [[6.0, 7.0, 8.0], [9.0, 10.0, 11.0]]], "float32")}


if __name__ == "__main__":
    import tempfile
    from ai_edge_litert.interpreter import Interpreter
    from pathlib import Path

    model, data = build(), inputs()
    feed = {"args_0": data["x"]}
    specs = keras.InputSpec("float32", (None, 2, 3), name="x")
    folder = tempfile.mkdtemp()
    model.export(f"{folder}/model.tflite", format="litert", input_signature=[specs])
    flatbuffer = Path(folder, "model.tflite").read_bytes()
    interpreter = Interpreter(model_content=flatbuffer)
    runner = interpreter.get_signature_runner("serving_default")
    outputs = runner(**feed)
    expected = keras.ops.convert_to_numpy(keras.tree.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs["y"])
    expected, actual = expected.shape, actual.shape
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(actual != expected))
