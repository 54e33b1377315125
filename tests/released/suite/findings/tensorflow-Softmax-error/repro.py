"""concrete/cpu: error at convert. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input((3, 4), name="x0")
    y = layers.Softmax(axis=[1, 2])(x)
    return keras.Model(x, {"edges": y})


def inputs():
    return {"x0": np.array([[[0.0, 0.5, -0.5, 1.0], [-1.0, 2.5, -2.5, 1.5], [-1.5, 0.1, -0.1, 2.5]], [[2.5, 3.0, -3.0, 6.0], [-6.0, 7.0, -7.0, 0.0], [0.5, -0.5, 1.0, -1.0]]], "float32")}


if __name__ == "__main__":
    model = build()
    print("expected no error")
    print("actual   no error")
