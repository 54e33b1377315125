"""Numbers and categories in, with their preprocessing inside the model."""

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
    numbers = keras.Input((4,), name="numbers")
    age = keras.Input((1,), name="age")
    region = keras.Input((1,), dtype="int32", name="region")
    scaled = layers.Normalization(mean=[1, 20, -3, 400], variance=[1, 25, 4, 900])(numbers)
    band = layers.Discretization([18.0, 30.0, 45.0, 65.0])(age)
    x = layers.Concatenate()(
        [
            scaled,
            layers.Flatten()(layers.Embedding(5, 3)(band)),
            layers.CategoryEncoding(7, output_mode="one_hot")(region),
        ]
    )
    x = layers.Dense(24, activation="selu", kernel_regularizer="l2")(x)
    churn = layers.Dense(1, activation="sigmoid", name="churn")(layers.AlphaDropout(0.1)(x))
    return trained(
        keras.Model({"numbers": numbers, "age": age, "region": region}, {"churn": churn})
    )


def inputs():
    rng = np.random.default_rng(1)
    return {
        "numbers": rng.normal([1, 20, -3, 400], [1, 5, 2, 30], (4, 4)).astype("float32"),
        "age": np.array([[17], [30], [44.5], [80]], "float32"),
        "region": np.array([[0], [6], [3], [3]], "int32"),
    }
