"""onnx/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers


@keras.saving.register_keras_serializable()
class Coarse(layers.Layer):
    def call(self, x):
        return tf.quantization.fake_quant_with_min_max_vars(x, -4.0, 3.96875)


def build():
    x = keras.Input((2, 2, 2), name="x")
    y = Coarse()(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[[[0.640625, 56.75], [0.2734375, -90.125]], [[0.0390625, -183.875], [0.015625, -193.25]]], [[[0.8125, 125.5], [0.9140625, 166.125]], [[0.609375, 44.25], [0.7265625, 91.125]]]], "float32")}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    import tf2onnx

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((None, 2, 2, 2), "float32", "x")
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
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 7.6e-06, equal_nan=True)))
