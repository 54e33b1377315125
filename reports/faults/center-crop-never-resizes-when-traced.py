"""saved_model/cpu: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input(batch_shape=(1, None, None, 1), name="x")
    y = layers.CenterCrop(height=4, width=2)(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[[[0.54784673], [-0.92085314], [-1.836106], [-1.9338895]], [[1.253081], [1.6510223], [0.42654312], [0.9179862]], [[0.17449996], [1.7402897], [1.2634143], [-1.989046]]]], "float32")}


if __name__ == "__main__":
    import tempfile
    import tensorflow as tf

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((1, None, None, 1), "float32", "x")
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    loaded = tf.saved_model.load(saved_model)
    signature = loaded.signatures["serving_default"]
    outputs = signature(**{name: tf.constant(value) for name, value in feed.items()})
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs["y"])
    expected, actual = expected.shape, actual.shape
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(actual != expected))
