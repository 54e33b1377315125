"""On the concrete route, this gives a finding of kind `error`."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input((3, 4), name="x0")
    y = layers.Softmax(axis=[1, 2])(x)
    return keras.Model(x, {"edges": y})


def inputs():
    return {"x0": np.array([[[0.0, 0.5, -0.5, 1.0], [-1.0, 2.5, -2.5, 1.5], [-1.5, 0.1, -0.1, 2.5]], [[2.5, 3.0, -3.0, 6.0], [-6.0, 7.0, -7.0, 0.0], [0.5, -0.5, 1.0, -1.0]]], "float32")}
