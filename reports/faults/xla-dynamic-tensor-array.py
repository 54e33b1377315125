"""xla/cpu: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf


@keras.saving.register_keras_serializable()
class Iterates(keras.layers.Layer):
    def call(self, x):
        def body(i, h, array):
            h = tf.tanh(h) + 0.5
            return i + 1, h, array.write(i, h)

        array = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
        _, last, array = tf.while_loop(lambda i, h, array: i < 4, body, (0, x, array))
        return last, array.stack()


def build():
    x = keras.Input(batch_shape=(2, 3), name="x")
    y, y1 = Iterates()(x)
    return keras.Model(x, {"last": y, "steps": y1})


def inputs():
    return {"x": np.array([[-2.0, 0.0, 1.0], [3.0, -0.5, 0.25]], "float32")}


if __name__ == "__main__":
    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((2, 3), "float32", "x")
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs), jit_compile=True)
    traced = function.get_concrete_function()
    outputs = tf.nest.flatten(traced(*[tf.constant(value) for value in feed.values()]))
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[1])
    actual = np.array(outputs[1])
    expected, actual = expected.shape, actual.shape
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(actual != expected))
