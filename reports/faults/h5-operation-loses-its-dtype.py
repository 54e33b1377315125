"""h5/cpu: dtype at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input(batch_shape=(1, 2), dtype="float64", name="x")
    y = ops.concatenate([x, x], axis=1)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[1e-60, 0.1]], "float64")}


if __name__ == "__main__":
    import tempfile
    import tensorflow as tf

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((1, 2), "float64", "x")
    custom_objects = {}
    folder = tempfile.mkdtemp()
    model.save(path := f"{folder}/model" + ".h5")
    # The file was written a moment ago, by this very process.
    loaded = tf.keras.models.load_model(path, custom_objects, compile=False, safe_mode=False)
    tensors = [tf.constant(value) for value in feed.values()]
    tree = loaded(tf.nest.pack_sequence_as(specs, tensors), training=False)
    outputs = [np.array(tensor) for tensor in tf.nest.flatten(tree) if tensor is not None]
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs[0])
    expected, actual = expected.dtype, actual.dtype
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(actual != expected))
