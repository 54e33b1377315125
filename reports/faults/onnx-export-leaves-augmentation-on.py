"""onnx_export/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input(batch_shape=(1, 1, 1, 3), name="x")
    y = layers.RandomBrightness(factor=(0.5, 0.5), value_range=[0, 1], seed=1)(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[[[0.0, 0.25, 0.5]]]], "float32")}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    import tempfile
    import tensorflow as tf
    from pathlib import Path

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((1, 1, 1, 3), "float32", "x")
    folder = tempfile.mkdtemp()
    model.export(f"{folder}/model.onnx", "onnx", input_signature=[specs], opset_version=None)
    onnx_model = Path(folder, "model.onnx").read_bytes()
    session = ort.InferenceSession(onnx_model, providers=["CPUExecutionProvider"])
    outputs = session.run(None, feed)
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(not np.array_equal(actual, expected, equal_nan=True)))
