"""onnx/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import numpy as np
import tensorflow as tf
from tensorflow import keras

KERAS = 2


@keras.utils.register_keras_serializable()
class Net(keras.layers.Layer):
    def call(self, x):
        return tf.compat.v1.image.resize_nearest_neighbor(x, (7, 9), align_corners=True)


def build() -> keras.Model:
    x = keras.Input(batch_shape=(1, 4, 6, 1), name="x")
    return keras.Model(x, {"y": Net()(x)})


def inputs() -> dict[str, np.ndarray]:
    return {"x": np.arange(24).reshape(1, 4, 6, 1).astype("float32")}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    import tf2onnx

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((1, 4, 6, 1), "float32", "x")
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
    raise SystemExit(int(not np.array_equal(actual, expected, equal_nan=True)))
