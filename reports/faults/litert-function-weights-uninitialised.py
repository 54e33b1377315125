"""litert_function/xnnpack: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input(batch_shape=(1, 8, 8, 4), name="x")
    y = layers.Conv2D(filters=8, kernel_size=(3, 3), activation="relu")(x)
    model = keras.Model(x, {"y": y})
    rng = np.random.default_rng(0)
    for w in model.weights:
        w.assign(rng.uniform(0.5 if "variance" in w.name else -1, 1, w.shape))
    return model


def inputs():
    return {"x": np.random.default_rng(0).uniform(-2, 2, (1, 8, 8, 4)).astype("float32")}


if __name__ == "__main__":
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((1, 8, 8, 4), "float32", "x")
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
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 6.5e-05, equal_nan=True)))
