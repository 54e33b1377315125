"""litert_16x8/xnnpack: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf


class Halve(keras.layers.Layer):
    def call(self, x):
        (x,) = tf.while_loop(lambda x: tf.reduce_max(x) > 0.25, lambda x: [x * 0.5], [x])
        return x * 0.5


def build():
    x = keras.Input(batch_shape=(2, 4), name="x")
    y = Halve()(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[0.54784673, -0.92085314, -1.836106, -1.9338895], [1.253081, 1.6510223, 0.42654312, 0.9179862]], "float32")}


if __name__ == "__main__":
    import tempfile
    from ai_edge_litert.interpreter import Interpreter

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    given = inputs()
    samples = [{"x": given["x"]}]
    specs = tf.TensorSpec((2, 4), "float32", "x")
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    converter = tf.lite.TFLiteConverter.from_saved_model(saved_model, ["serving_default"])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: samples
    converter.target_spec.supported_ops = [
        tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8,
        tf.lite.OpsSet.TFLITE_BUILTINS,
    ]
    flatbuffer = converter.convert()
    interpreter = Interpreter(model_content=flatbuffer)
    runner = interpreter.get_signature_runner("serving_default")
    outputs = runner(**feed)
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs["y"])
    expected, actual = expected[1, 1], actual[1, 1]
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 6e-05, equal_nan=True)))
