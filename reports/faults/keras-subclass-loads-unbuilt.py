"""keras_file/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops, regularizers

KERAS = 3


@keras.saving.register_keras_serializable()
class Branch4(layers.Layer):
    def step(self, i, h, x):
        return h + 0.25

    def call(self, x):
        return ops.cond(ops.mean(x) > 0, lambda: self.step(1, x, x), lambda: x * -2.0)

    def compute_output_spec(self, x):
        return keras.KerasTensor((None, 3))


@keras.saving.register_keras_serializable()
class Crop6(layers.Layer):
    def call(self, x):
        n = tf.shape(x)[1]
        y = x[:, : (n + 1) // 2]
        return y

    def compute_output_spec(self, x):
        return keras.KerasTensor((None, None))


def fill(layer, seed):
    """Default weights hide faults: a bias of zero can be dropped unnoticed."""
    rng = np.random.default_rng(seed)
    for w in layer.weights:
        low, high = (0.5, 1.5) if w.name in ("gamma", "moving_variance") else (-1, 1)
        w.assign(rng.uniform(low, high, w.shape))


SHAPES = {"context": (None, 2, 3, 4), "extra": (None, 3)}


@keras.saving.register_keras_serializable()
class Net(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.activation_1 = layers.Activation(activation="tanh")
        self.subtract_2 = layers.Subtract()
        self.multiply_3 = layers.Multiply(name="größe")
        self.branch_4 = Branch4()
        self.batch_normalization_5 = layers.BatchNormalization(
            gamma_regularizer=regularizers.L2(0.25),
            beta_regularizer=regularizers.L1L2(0.0001, 0.01),
        )
        self.crop_6 = Crop6(name="class-id")

    def call(self, feed):
        x0 = feed["context"]
        x1 = feed["extra"]
        t1 = self.activation_1(x0)
        t2 = self.subtract_2([x0, t1])
        t3 = self.multiply_3([t1, t2])
        t4 = self.branch_4(x1)
        t5 = self.batch_normalization_5(t4)
        t6 = self.crop_6(t5)
        return {"y2": t3, "zeta": [t6, t5]}


def build():
    model = Net()
    model(inputs())
    fill(model.batch_normalization_5, seed=6504)
    return model


def inputs():
    return {
        "context": np.random.default_rng(6550).uniform(-2, 2, (3, 2, 3, 4)).astype("float32"),
        "extra": np.random.default_rng(6551).uniform(-2, 2, (3, 3)).astype("float32"),
    }


if __name__ == "__main__":
    import tempfile

    model, data = build(), inputs()
    model({"context": data["context"], "extra": data["extra"]})
    feed = {"context": data["context"], "extra": data["extra"]}
    specs = {"context": tf.TensorSpec((None, 2, 3, 4), "float32", "context"), "extra": tf.TensorSpec((None, 3), "float32", "extra")}
    custom_objects = {"Net": Net, "Branch4": Branch4, "Crop6": Crop6}
    folder = tempfile.mkdtemp()
    model.save(path := f"{folder}/model" + ".keras")
    # The file was written a moment ago, by this very process.
    loaded = tf.keras.models.load_model(path, custom_objects, compile=False, safe_mode=False)
    tensors = [tf.constant(value) for value in feed.values()]
    tree = loaded(tf.nest.pack_sequence_as(specs, tensors), training=False)
    outputs = [np.array(tensor) for tensor in tf.nest.flatten(tree) if tensor is not None]
    expected = np.array(tf.nest.flatten(model({"context": data["context"], "extra": data["extra"]}, training=False))[1])
    actual = np.array(outputs[1])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 0.015, equal_nan=True)))
