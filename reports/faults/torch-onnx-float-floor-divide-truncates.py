"""torch/onnx/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import os

if __name__ == "__main__":
    os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input((2,), name="a")
    x1 = keras.Input((2,), name="b")
    y = ops.floor_divide(x, x1)
    return keras.Model([x, x1], {"y": y})


def inputs():
    return {"a": np.array([[-7.0, 7.0]], "float32"), "b": np.array([[2.0, 2.0]], "float32")}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    import tempfile

    model, data = build(), inputs()
    feed = {"a": data["a"], "b": data["b"]}
    specs = [keras.InputSpec("float32", (None, 2), name="a"), keras.InputSpec("float32", (None, 2), name="b")]
    folder = tempfile.mkdtemp()
    onnx_model = f"{folder}/model.onnx"
    model.export(onnx_model, "onnx", verbose=False, input_signature=[specs], opset_version=None)
    session = ort.InferenceSession(onnx_model, providers=["CPUExecutionProvider"])
    outputs = session.run(None, feed)
    expected = keras.ops.convert_to_numpy(keras.tree.flatten(model([data["a"], data["b"]], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(not np.array_equal(actual, expected, equal_nan=True)))
