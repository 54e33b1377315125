"""torch/onnx/cpu: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import os

if __name__ == "__main__":
    os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np
from keras import layers

SHAPES = {"x": (None, None, 1)}


@keras.saving.register_keras_serializable()
class Steps(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.gru = layers.GRU(1, return_sequences=True)

    def call(self, x):
        return self.gru(x)


def build() -> keras.Model:
    model = Steps()
    model(inputs()["x"])
    return model


def inputs() -> dict[str, np.ndarray]:
    return {"x": np.ones((1, 2, 1), "float32")}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    import tempfile

    keras.utils.set_random_seed(0)
    model, data = build(), inputs()
    model(data["x"])
    feed = {"x": data["x"]}
    specs = keras.InputSpec("float32", (None, None, 1), name="x")
    folder = tempfile.mkdtemp()
    onnx_model = f"{folder}/model.onnx"
    model.export(onnx_model, "onnx", verbose=False, input_signature=[specs], opset_version=None)
    session = ort.InferenceSession(onnx_model, providers=["CPUExecutionProvider"])
    outputs = session.run(None, feed)
    expected = keras.ops.convert_to_numpy(keras.tree.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs[0])
    expected, actual = expected.shape, actual.shape
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(actual != expected))
