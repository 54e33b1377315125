"""litert_int8/xnnpack: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input(batch_shape=(2, 2), name="x")
    x1 = keras.Input(batch_shape=(2, 1), name="x1")
    y = ops.multiply(x, 3)
    h = y[:, 1:]
    y1 = ops.concatenate([x1, h], axis=1)
    return keras.Model([x, x1], {"y": y1, "y1": y})


def inputs():
    return {
        "x": np.array([[-2.0, 0.1], [2.0, -0.1]], "float32"),
        "x1": np.array([[-0.5370496], [0.5370496]], "float32"),
    }


if __name__ == "__main__":
    import tempfile
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    model, data = build(), inputs()
    feed = {"x": data["x"], "x1": data["x1"]}
    given = inputs()
    samples = [{"x": given["x"], "x1": given["x1"]}]
    specs = [tf.TensorSpec((2, 2), "float32", "x"), tf.TensorSpec((2, 1), "float32", "x1")]
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    converter = tf.lite.TFLiteConverter.from_saved_model(saved_model, ["serving_default"])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: samples
    flatbuffer = converter.convert()
    interpreter = Interpreter(model_content=flatbuffer)
    runner = interpreter.get_signature_runner("serving_default")
    outputs = runner(**feed)
    expected = np.array(tf.nest.flatten(model([data["x"], data["x1"]], training=False))[1])
    actual = np.array(outputs["y1"])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 0.13, equal_nan=True)))
