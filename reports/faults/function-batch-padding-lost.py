"""concrete/cpu: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf


@keras.saving.register_keras_serializable()
class Net(keras.layers.Layer):
    def call(self, x):
        padded = tf.pad(x, [[1, 0], [1, 1], [1, 1], [0, 0]])
        return tf.nn.conv2d(padded, np.ones((3, 3, 1, 1), "float32"), 1, "VALID")


def build():
    x = keras.Input(batch_shape=(1, 2, 2, 1), name="x")
    y = Net()(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[[[0.0], [1.0]], [[2.0], [3.0]]]], "float32")}


if __name__ == "__main__":
    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((1, 2, 2, 1), "float32", "x")
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    traced = function.get_concrete_function()
    outputs = tf.nest.flatten(traced(*[tf.constant(value) for value in feed.values()]))
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs[0])
    expected, actual = expected.shape, actual.shape
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(actual != expected))
