"""torch/onnx/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import os

if __name__ == "__main__":
    os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input(batch_shape=(1, 2, 1), name="x")
    layer = layers.SimpleRNN(stateful=True, units=1, activation="relu")
    y = layer(x)
    model = keras.Model(x, {"y": y})
    layer.set_weights([np.array([[-1.0]], "float32"), np.array([[1.0]], "float32"), np.array([0.0], "float32")])
    return model


def inputs():
    return {"x": np.array([[[-1.0], [-2.0]]], "float32")}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    import tempfile

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = keras.InputSpec("float32", (1, 2, 1), name="x")
    folder = tempfile.mkdtemp()
    onnx_model = f"{folder}/model.onnx"
    model.export(onnx_model, "onnx", verbose=False, input_signature=[specs], opset_version=None)
    session = ort.InferenceSession(onnx_model, providers=["CPUExecutionProvider"])
    for _ in range(1):  # It shows only in a later call.
        outputs = session.run(None, feed)
        model(data["x"])
    outputs = session.run(None, feed)
    expected = keras.ops.convert_to_numpy(keras.tree.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 6.5e-05, equal_nan=True)))
