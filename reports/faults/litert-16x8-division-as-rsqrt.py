"""litert_16x8/xnnpack: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input(batch_shape=(1, 4), name="x")
    x1 = keras.Input(batch_shape=(1, 4), name="x1")
    h = ops.sqrt(x)
    y = ops.divide(x1, h)
    return keras.Model([x, x1], {"y": y})


def inputs():
    return {
        "x": np.array([[0.04, 0.1, 2.0, 20.0]], "float32"),
        "x1": np.array([[1.02, 1.05, 2.0, 11.0]], "float32"),
    }


if __name__ == "__main__":
    import tempfile
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    model, data = build(), inputs()
    feed = {"x": data["x"], "x1": data["x1"]}
    given = inputs()
    samples = [{"x": given["x"], "x1": given["x1"]}]
    specs = [tf.TensorSpec((1, 4), "float32", "x"), tf.TensorSpec((1, 4), "float32", "x1")]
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
    expected = np.array(tf.nest.flatten(model([data["x"], data["x1"]], training=False))[0])
    actual = np.array(outputs["y"])
    expected, actual = expected[0, 0], actual[0, 0]
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 0.084, equal_nan=True)))
