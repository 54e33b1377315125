"""Stacked recurrent layers with dropout, a second input and a dynamic batch."""

import keras
import numpy as np
from keras import layers


def trained(model):
    """Biases and statistics as training leaves them: not zero, not one."""
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if weight.ndim == 1 and "float" in weight.dtype:
            weight.assign(weight + rng.uniform(-0.2, 0.2, weight.shape).astype(weight.dtype))
    return model


def build():
    history = keras.Input((20, 4), name="history")
    calendar = keras.Input((3,), name="calendar")
    x = layers.LSTM(16, return_sequences=True, dropout=0.1)(history)
    x = layers.GRU(12, recurrent_dropout=0.1)(x)
    x = layers.Dense(16, activation="relu")(layers.Concatenate()([x, calendar]))
    mean = layers.Dense(6, name="mean")(x)
    spread = layers.Dense(6, activation="softplus", name="spread")(x)
    return trained(keras.Model([history, calendar], [mean, spread]))


def inputs():
    rng = np.random.default_rng(1)
    return {
        "history": rng.normal(size=(3, 20, 4)).astype("float32"),
        "calendar": rng.uniform(size=(3, 3)).astype("float32"),
    }
