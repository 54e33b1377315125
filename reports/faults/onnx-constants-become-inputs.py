"""onnx/cpu: shape at load. Exits 1 while the fault is there, and 0 once it is fixed."""

import os

os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")

from tensorflow import keras
import numpy as np
from tensorflow.keras import layers

KERAS = 2


def build():
    x = keras.Input((2,), name="x")
    y = layers.Normalization(axis=(), mean=0.5, variance=4.0)(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[1.5956935, -1.3417063], [-3.172212, -3.367779]], "float32")}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    import tensorflow as tf
    import tf2onnx

    model = build()
    specs = tf.TensorSpec((None, 2), "float32", "x")
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    proto, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=None)
    onnx_model = proto.SerializeToString()
    session = ort.InferenceSession(onnx_model, providers=["CPUExecutionProvider"])
    inputs, outputs = session.get_inputs(), session.get_outputs()
    names = {"inputs": [p.name for p in inputs], "outputs": [p.name for p in outputs]}
    expected, actual = 1, names["inputs"]
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(len(actual) != expected))
