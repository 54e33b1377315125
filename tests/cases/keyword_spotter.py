"""A small keyword spotter: depthwise separable convolutions over 49 frames of 10 coefficients."""

import keras
import numpy as np
from keras import layers


def block(layer, x):
    return layers.ReLU()(layers.BatchNormalization()(layer(x)))


def build():
    keras.utils.set_random_seed(0)
    frames = keras.Input((49, 10, 1), name="frames")
    strong = {"kernel_initializer": "he_normal"}
    x = block(layers.Conv2D(32, (10, 4), strides=2, padding="same", **strong), frames)
    x = block(layers.DepthwiseConv2D(3, padding="same", depthwise_initializer="he_normal"), x)
    x = block(layers.Conv2D(32, 1, **strong), x)
    x = layers.Flatten()(layers.AveragePooling2D(5)(x))
    return keras.Model(frames, {"word": layers.Dense(12, "softmax", name="head", **strong)(x)})


def inputs(seed=0):
    rng = np.random.default_rng(seed)
    loudness = rng.uniform(1, 8, (100, 49, 1, 1))
    return {"frames": (loudness * rng.normal(size=(100, 49, 10, 1))).astype("float32")}
