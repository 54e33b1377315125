"""litert_int8/xnnpack: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input(batch_shape=(1, 7, 1), name="x")
    x1 = keras.Input(batch_shape=(1, 3, 1), name="x1")
    h = ops.average_pool(x, 2, strides=2, data_format="channels_last")
    y = ops.concatenate([h, x1], axis=1)
    return keras.Model([x, x1], {"y": y})


def inputs():
    return {
        "x": np.array([[[0.0], [0.5], [-0.5], [1.0], [-2.5], [7.0], [-7.0]]], "float32"),
        "x1": np.array([[[0.0], [-0.6666667], [-0.8333333]]], "float32"),
    }


if __name__ == "__main__":
    import tempfile
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    model, data = build(), inputs()
    feed = {"x": data["x"], "x1": data["x1"]}
    given = inputs()
    samples = [{"x": given["x"], "x1": given["x1"]}]
    specs = [tf.TensorSpec((1, 7, 1), "float32", "x"), tf.TensorSpec((1, 3, 1), "float32", "x1")]
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    converter = tf.lite.TFLiteConverter.from_saved_model(saved_model, ["serving_default"])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: samples
    flatbuffer = converter.convert()
    interpreter = Interpreter(model_content=flatbuffer)
    runner = interpreter.get_signature_runner("serving_default")
    outputs = runner(**feed)
    expected = np.array(tf.nest.flatten(model([data["x"], data["x1"]], training=False))[0])
    actual = np.array(outputs["y"])
    expected, actual = expected[0, 2, 0], actual[0, 2, 0]
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 0.025, equal_nan=True)))
