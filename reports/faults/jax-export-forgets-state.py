"""jax/saved_model/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import os

if __name__ == "__main__":
    os.environ["KERAS_BACKEND"] = "jax"

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input(batch_shape=(1, 2, 1), name="x")
    layer = layers.SimpleRNN(stateful=True, units=1, activation="relu")
    y = layer(x)
    model = keras.Model(x, {"y": y})
    layer.set_weights([np.array([[-1.0]], "float32"), np.array([[1.0]], "float32"), np.array([0.0], "float32")])
    return model


def inputs():
    return {"x": np.array([[[-1.0], [-2.0]]], "float32")}


if __name__ == "__main__":
    import tempfile
    import tensorflow as tf

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = keras.InputSpec("float32", (1, 2, 1), name="x")
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    loaded = tf.saved_model.load(saved_model)
    signature = loaded.signatures["serving_default"]
    for _ in range(1):  # It shows only in a later call.
        outputs = signature(**{name: tf.constant(value) for name, value in feed.items()})
        model(data["x"])
    outputs = signature(**{name: tf.constant(value) for name, value in feed.items()})
    expected = keras.ops.convert_to_numpy(keras.tree.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs["y"])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 6.5e-05, equal_nan=True)))
