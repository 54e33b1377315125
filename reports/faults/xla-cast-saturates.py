"""xla/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input(batch_shape=(1, 2, 2), dtype="int32", name="x")
    x1 = keras.Input(batch_shape=(1, 2, 2), dtype="int32", name="x1")
    y = ops.matmul(x, x1)
    return keras.Model([x, x1], {"y": y})


def inputs():
    return {
        "x": np.array([[[0, 16777217], [4099, 4099]]], "int32"),
        "x1": np.array([[[4099, 4099], [0, 16777217]]], "int32"),
    }


if __name__ == "__main__":
    import tensorflow as tf

    model, data = build(), inputs()
    feed = {"x": data["x"], "x1": data["x1"]}
    specs = [tf.TensorSpec((1, 2, 2), "int32", "x"), tf.TensorSpec((1, 2, 2), "int32", "x1")]
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs), jit_compile=True)
    traced = function.get_concrete_function()
    outputs = tf.nest.flatten(traced(*[tf.constant(value) for value in feed.values()]))
    expected = np.array(tf.nest.flatten(model([data["x"], data["x1"]], training=False))[0])
    actual = np.array(outputs[0])
    expected, actual = expected[0, 0, 1], actual[0, 0, 1]
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(not np.array_equal(actual, expected, equal_nan=True)))
