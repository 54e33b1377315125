"""litert_int8/xnnpack: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input((4,), name="a")
    x1 = keras.Input((4,), name="b")
    y = ops.greater(x, x1)
    return keras.Model([x, x1], {"y": y})


def inputs():
    return {
        "a": np.array([[900.0, -800.0, 500.0, -300.0]], "float32"),
        "b": np.array([[0.5, -0.5, 0.25, 0.125]], "float32"),
    }


if __name__ == "__main__":
    import tempfile
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    model, data = build(), inputs()
    feed = {"a": data["a"], "b": data["b"]}
    given = inputs()
    samples = [{"a": given["a"], "b": given["b"]}]
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model")
    converter = tf.lite.TFLiteConverter.from_saved_model(saved_model, ["serving_default"])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: samples
    flatbuffer = converter.convert()
    interpreter = Interpreter(model_content=flatbuffer)
    runner = interpreter.get_signature_runner("serving_default")
    outputs = runner(**feed)
    expected = np.array(tf.nest.flatten(model([data["a"], data["b"]], training=False))[0])
    actual = np.array(outputs["y"])
    expected, actual = expected[0, 0], actual[0, 0]
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(not np.array_equal(actual, expected, equal_nan=True)))
