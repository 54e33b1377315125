"""jax/saved_model/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import os

if __name__ == "__main__":
    os.environ["KERAS_BACKEND"] = "jax"

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input((1, 2, 1), name="x")
    y = layers.RandomBrightness(factor=(0.5, 0.5), value_range=[0, 1], seed=0)(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[[[0.0], [0.25]]]], "float32")}


if __name__ == "__main__":
    import tempfile
    import tensorflow as tf

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model")
    loaded = tf.saved_model.load(saved_model)
    signature = loaded.signatures["serving_default"]
    outputs = signature(**{name: tf.constant(value) for name, value in feed.items()})
    expected = keras.ops.convert_to_numpy(keras.tree.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs["y"])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(not np.array_equal(actual, expected, equal_nan=True)))
