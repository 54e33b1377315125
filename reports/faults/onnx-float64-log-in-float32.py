"""onnx/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf


@keras.saving.register_keras_serializable()
class Net(keras.layers.Layer):
    def call(self, x):
        return tf.math.log(x) - 0.6931471805599453


def build():
    x = keras.Input(batch_shape=(1, 2), dtype="float64", name="x")
    y = Net(dtype="float64")(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[2.0, 2.0000001]], "float64")}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    import tf2onnx

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((1, 2), "float64", "x")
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
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 7.6e-15, equal_nan=True)))
