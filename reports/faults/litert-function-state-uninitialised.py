"""litert_function/xnnpack: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


class RunningSum(layers.Layer):
    def build(self, shape):
        self.total = self.add_weight(shape=shape, initializer="ones", trainable=False)

    def call(self, x):
        total = self.total + x
        self.total.assign(total)
        return total


def build():
    x = keras.Input(batch_shape=(2, 3), name="x")
    layer = RunningSum()
    y = layer(x)
    model = keras.Model(x, {"y": y})
    layer.set_weights([np.array([[1.0, 1.0, 1.0], [1.0, 1.0, 1.0]], "float32")])
    return model


def inputs():
    return {"x": np.array([[0.54784673, -0.92085314, -1.836106], [-1.9338895, 1.253081, 1.6510223]], "float32")}


if __name__ == "__main__":
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((2, 3), "float32", "x")
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    traced = function.get_concrete_function()
    flatbuffer = tf.lite.TFLiteConverter.from_concrete_functions([traced], model).convert()
    interpreter = Interpreter(model_content=flatbuffer)
    runner = interpreter.get_signature_runner("serving_default")
    outputs = runner(**feed)
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs["y"])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 5.5e-06, equal_nan=True)))
