"""torch/onnx/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import os

if __name__ == "__main__":
    os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input(batch_shape=(1, 2), name="y")
    x1 = keras.Input(batch_shape=(1, 2), name="x")
    y = ops.arctan2(x, x1)
    return keras.Model([x, x1], {"z": y})


def inputs():
    return {"y": np.array([[0.0, 1.0]], "float32"), "x": np.array([[-7.0, 1.0]], "float32")}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    import tempfile

    model, data = build(), inputs()
    feed = {"y": data["y"], "x": data["x"]}
    specs = [keras.InputSpec("float32", (1, 2), name="y"), keras.InputSpec("float32", (1, 2), name="x")]
    folder = tempfile.mkdtemp()
    onnx_model = f"{folder}/model.onnx"
    model.export(onnx_model, "onnx", verbose=False, input_signature=[specs], opset_version=None)
    session = ort.InferenceSession(onnx_model, providers=["CPUExecutionProvider"])
    outputs = session.run(None, feed)
    expected = keras.ops.convert_to_numpy(keras.tree.flatten(model([data["y"], data["x"]], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 5.7e-06, equal_nan=True)))
