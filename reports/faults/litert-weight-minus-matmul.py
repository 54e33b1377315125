"""litert/xnnpack: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers


@keras.saving.register_keras_serializable()
class ConstantOnTheLeft3(layers.Layer):
    def build(self, shape):
        c = shape[-1]
        self.matrix = self.add_weight(shape=(c, c), name="matrix")
        self.bias = self.add_weight(shape=(c, 1), name="bias")

    def call(self, x):
        product = tf.matmul(self.matrix, x[:, 0], transpose_b=True)
        y = self.bias - product
        return y


def build():
    x = keras.Input(batch_shape=(4, 4, 4), name="x2")
    y = ConstantOnTheLeft3()(x)
    model = keras.Model(x, {"y": y})
    rng = np.random.default_rng(0)
    for w in model.weights:
        w.assign(rng.uniform(0.5 if "variance" in w.name else -1, 1, w.shape))
    return model


def inputs():
    return {"x2": np.random.default_rng(0).uniform(-2, 2, (4, 4, 4)).astype("float32")}


if __name__ == "__main__":
    import tempfile
    from ai_edge_litert.interpreter import Interpreter

    model, data = build(), inputs()
    feed = {"x2": data["x2"]}
    specs = tf.TensorSpec((4, 4, 4), "float32", "x2")
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    flatbuffer = tf.lite.TFLiteConverter.from_saved_model(saved_model, ["serving_default"]).convert()
    interpreter = Interpreter(model_content=flatbuffer)
    runner = interpreter.get_signature_runner("serving_default")
    outputs = runner(**feed)
    expected = np.array(tf.nest.flatten(model(data["x2"], training=False))[0])
    actual = np.array(outputs["y"])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 1.7e-05, equal_nan=True)))
