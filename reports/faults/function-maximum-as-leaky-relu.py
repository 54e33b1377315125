"""concrete/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf


@keras.saving.register_keras_serializable()
class Net(keras.layers.Layer):
    def call(self, x):
        return tf.maximum(x * 1.5, x)


def build():
    x = keras.Input(batch_shape=(1, 2), name="x")
    y = Net()(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[-2.0, 2.0]], "float32")}


if __name__ == "__main__":
    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((1, 2), "float32", "x")
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    traced = function.get_concrete_function()
    outputs = tf.nest.flatten(traced(*[tf.constant(value) for value in feed.values()]))
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(not np.array_equal(actual, expected, equal_nan=True)))
