"""torch/onnx/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import os

if __name__ == "__main__":
    os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np
from keras import layers, ops


@keras.saving.register_keras_serializable()
class Branch(layers.Layer):
    def call(self, x):
        return ops.cond(ops.mean(x) < 0, lambda: x + 1.0, lambda: x * 2.0)

    def compute_output_shape(self, shape):
        return shape


def build():
    x = keras.Input((2,), name="x")
    y = Branch()(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[-8.0, -3.0], [-0.5, -1.0]], "float32")}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    import tempfile

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = keras.InputSpec("float32", (None, 2), name="x")
    folder = tempfile.mkdtemp()
    onnx_model = f"{folder}/model.onnx"
    model.export(onnx_model, "onnx", verbose=False, input_signature=[specs], opset_version=None)
    session = ort.InferenceSession(onnx_model, providers=["CPUExecutionProvider"])
    outputs = session.run(None, feed)
    expected = keras.ops.convert_to_numpy(keras.tree.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(not np.array_equal(actual, expected, equal_nan=True)))
