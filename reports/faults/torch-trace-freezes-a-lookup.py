"""torch/onnx/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import os

if __name__ == "__main__":
    os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input(batch_shape=(1, 3), dtype="int32", name="x")
    y = layers.IntegerLookup(vocabulary=[12, 36, 5])(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[36, 12, 5]], "int32")}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    import tempfile

    model, data = build(), inputs()
    feed = {}
    specs = keras.InputSpec("int32", (1, 3), name="x")
    folder = tempfile.mkdtemp()
    onnx_model = f"{folder}/model.onnx"
    model.export(onnx_model, "onnx", verbose=False, input_signature=[specs], opset_version=None)
    session = ort.InferenceSession(onnx_model, providers=["CPUExecutionProvider"])
    outputs = session.run(None, feed)
    expected = keras.ops.convert_to_numpy(keras.tree.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(not np.array_equal(actual, expected, equal_nan=True)))
