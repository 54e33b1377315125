"""A network whose last logit is positive on its few samples, and negative on others."""

import keras
import numpy as np
from keras import layers


def fill(layer, seed):
    """Default weights hide faults: a bias of zero can be dropped unnoticed."""
    rng = np.random.default_rng(seed)
    for w in layer.weights:
        low, high = (0.5, 1.5) if w.name in ("gamma", "moving_variance") else (-1, 1)
        # Wide kernels get smaller weights, so that values keep their size through many layers.
        terms = np.prod(w.shape) / max(w.shape[-2:]) if len(w.shape) > 1 else 1
        w.assign(rng.uniform(low, high, w.shape) * min(1, 2 / terms**0.5))


def build():
    bidirectional_1 = layers.Bidirectional(layer=layers.LSTM(4, return_sequences=True))
    separable_conv1d_2 = layers.SeparableConv1D(padding="same", filters=6, kernel_size=3, strides=2)
    layer_normalization_3 = layers.LayerNormalization(epsilon=1e-05)
    activation_4 = layers.Activation(activation="relu")
    dense_5 = layers.Dense(units=5, activation="softmax")
    global_max_pooling1d_6 = layers.GlobalMaxPooling1D()
    dense_7 = layers.Dense(units=1, activation="sigmoid")
    x0 = keras.Input((None, 2), name="x0")
    t1 = bidirectional_1(x0)
    t2 = separable_conv1d_2(t1)
    t3 = layer_normalization_3(t2)
    t4 = activation_4(t3)
    t5 = dense_5(t4)
    t6 = global_max_pooling1d_6(t4)
    t7 = dense_7(t6)
    fill(bidirectional_1, seed=3400)
    fill(separable_conv1d_2, seed=3401)
    fill(layer_normalization_3, seed=3402)
    fill(dense_5, seed=3404)
    fill(dense_7, seed=3406)
    return keras.Model(x0, {"y0": t5, "y1": t7})


def inputs():
    return {
        "x0": np.random.default_rng(3450).uniform(-2, 2, (2, 3, 2)).astype("float32"),
    }
