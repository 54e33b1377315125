"""onnx/cpu: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import os

os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")

from tensorflow import keras
import numpy as np

KERAS = 2


def build():
    x = keras.Input((2, 3), name="x")
    y = x[..., :-2, None, None]
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[[0.54784673, -0.92085314, -1.836106], [-1.9338895, 1.253081, 1.6510223]], [[0.42654312, 0.9179862, 0.17449996], [1.7402897, 1.2634143, -1.989046]]], "float32")}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    import tensorflow as tf
    import tf2onnx

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((None, 2, 3), "float32", "x")
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    proto, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=None)
    onnx_model = proto.SerializeToString()
    session = ort.InferenceSession(onnx_model, providers=["CPUExecutionProvider"])
    outputs = session.run(None, feed)
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs[0])
    expected, actual = expected.shape, actual.shape
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(actual != expected))
