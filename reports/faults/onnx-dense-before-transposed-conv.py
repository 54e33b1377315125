"""onnx/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input((6, 5, 4), name="x")
    h = layers.Dense(units=3)(x)
    y = layers.Conv2DTranspose(filters=2, kernel_size=(3, 3), strides=(2, 2), padding="same")(h)
    model = keras.Model(x, {"y": y})
    rng = np.random.default_rng(0)
    for w in model.weights:
        w.assign(rng.uniform(0.5 if "variance" in w.name else -1, 1, w.shape))
    return model


def inputs():
    return {"x": np.random.default_rng(0).uniform(-2, 2, (2, 6, 5, 4)).astype("float32")}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    import tensorflow as tf
    import tf2onnx

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((None, 6, 5, 4), "float32", "x")
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    proto, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=None)
    onnx_model = proto.SerializeToString()
    session = ort.InferenceSession(onnx_model, providers=["CPUExecutionProvider"])
    outputs = session.run(None, feed)
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 8e-05, equal_nan=True)))
