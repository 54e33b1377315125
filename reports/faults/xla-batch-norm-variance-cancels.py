"""xla/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import os

os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")

from tensorflow import keras
import numpy as np
from tensorflow.keras import layers

KERAS = 2


def build():
    x = keras.Input((4,), name="x")
    layer = layers.LayerNormalization(axis=[1])
    y = layer(x)
    model = keras.Model(x, {"y": y})
    layer.set_weights([np.array([1.0, 1.0, 1.0, 1.0], "float32"), np.array([0.0, 0.0, 0.0, 0.0], "float32")])
    return model


def inputs():
    return {"x": np.array([[10000.0, 10001.0, 10002.0, 10003.0]], "float32")}


if __name__ == "__main__":
    import tensorflow as tf

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((None, 4), "float32", "x")
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs), jit_compile=True)
    traced = function.get_concrete_function()
    outputs = tf.nest.flatten(traced(*[tf.constant(value) for value in feed.values()]))
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 0.03, equal_nan=True)))
