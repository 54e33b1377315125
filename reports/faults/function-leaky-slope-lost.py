"""concrete/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input(batch_shape=(1, 2, 2, 2), name="x")
    x1 = keras.Input(batch_shape=(1, 2, 2, 2), name="shortcut")
    layer = layers.Conv2D(filters=2, kernel_size=(1, 1))
    h = layer(x)
    h1 = layers.Add()([x1, h])
    y = layers.LeakyReLU(negative_slope=0.1)(h1)
    model = keras.Model([x, x1], {"y": y})
    layer.set_weights([np.array([[[[1.0, 1.0], [1.0, 1.0]]]], "float32"), np.array([1.0, 1.0], "float32")])
    return model


def inputs():
    return {
        "x": np.array([[[[-1.0, -2.0], [-3.0, -4.0]], [[-5.0, -6.0], [-7.0, -8.0]]]], "float32"),
        "shortcut": np.array([[[[-1.0, -2.0], [-3.0, -4.0]], [[-5.0, -6.0], [-7.0, -8.0]]]], "float32"),
    }


if __name__ == "__main__":
    import tensorflow as tf

    model, data = build(), inputs()
    feed = {"x": data["x"], "shortcut": data["shortcut"]}
    specs = [tf.TensorSpec((1, 2, 2, 2), "float32", "x"), tf.TensorSpec((1, 2, 2, 2), "float32", "shortcut")]
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    traced = function.get_concrete_function()
    outputs = tf.nest.flatten(traced(*[tf.constant(value) for value in feed.values()]))
    expected = np.array(tf.nest.flatten(model([data["x"], data["shortcut"]], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 1.4e-05, equal_nan=True)))
