"""onnx/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

from tensorflow import keras
import numpy as np
import tensorflow as tf
from tensorflow.keras import layers

KERAS = 2


def build():
    x = keras.Input(batch_shape=(1, 2, 2, 2), name="x")
    layer = layers.Conv2D(filters=2, kernel_size=(1, 1), use_bias=False)
    h = layer(x)
    y = tf.math.multiply(h, np.array([[0.5], [1.5]], "float32"))
    model = keras.Model(x, {"y": y})
    layer.set_weights([np.array([[[[1.0, 0.5], [-0.25, 2.0]]]], "float32")])
    return model


def inputs():
    return {"x": np.array([[[[0.0, 1.0], [2.0, 3.0]], [[4.0, 5.0], [6.0, 7.0]]]], "float32")}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    import tf2onnx

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((1, 2, 2, 2), "float32", "x")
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
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 9.2e-05, equal_nan=True)))
