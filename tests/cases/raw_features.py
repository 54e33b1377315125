"""Raw features of very different sizes, which one int8 scale cannot hold until they are scaled."""

import keras
import numpy as np
from keras import layers

SIZES = np.float32([80000, 50, 1, 0.02] * 3)


def build():
    keras.utils.set_random_seed(0)
    x = keras.Input((12,), name="x")
    h = layers.Normalization(mean=SIZES, variance=SIZES**2 / 3, name="standardize")(x)
    h = layers.Dense(128, "relu")(layers.Dense(128, "relu")(h))
    return keras.Model(x, {"y": layers.Dense(2)(h)})


def inputs(seed=0):
    return {"x": np.random.default_rng(seed).uniform(0, 2, (200, 12)).astype("float32") * SIZES}
