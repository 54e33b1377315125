"""h5/cpu: losses at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
from keras import layers


def build() -> keras.Model:
    dense = layers.Dense(2, bias_initializer="ones", bias_regularizer="l1")
    a, x = keras.Input((2,)), keras.Input((2,), name="x")
    inner = keras.Model(a, dense(a))
    return keras.Model(x, {"y": dense(inner(x))})


if __name__ == "__main__":
    import numpy as np
    import tempfile
    import tensorflow as tf

    tf.keras.utils.set_random_seed(0)
    model, data = build(), {"x": np.random.default_rng(0).uniform(-2, 2, (2, 2)).astype("float32")}
    custom_objects = {}
    folder = tempfile.mkdtemp()
    model.save(path := f"{folder}/model" + ".h5")
    # The file was written a moment ago, by this very process.
    loaded = tf.keras.models.load_model(path, custom_objects, compile=False, safe_mode=False)
    losses = [np.array(loss) for loss in loaded.losses]
    model(data["x"], training=False)
    expected, actual = (sorted(map(float, each)) for each in (model.losses, losses))
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(len(actual) != len(expected) or not np.allclose(actual, expected, rtol=1e-5)))
