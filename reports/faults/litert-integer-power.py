"""litert/xnnpack: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input((2,), dtype="int32", name="x")
    x1 = keras.Input((2,), dtype="int32", name="n")
    y = ops.power(x, x1)
    return keras.Model([x, x1], {"y": y})


def inputs():
    return {"x": np.array([[31, 101]], "int32"), "n": np.array([[4, 5]], "int32")}


if __name__ == "__main__":
    import tempfile
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    model, data = build(), inputs()
    feed = {"n": data["n"], "x": data["x"]}
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model")
    flatbuffer = tf.lite.TFLiteConverter.from_saved_model(saved_model, ["serving_default"]).convert()
    interpreter = Interpreter(model_content=flatbuffer)
    runner = interpreter.get_signature_runner("serving_default")
    outputs = runner(**feed)
    expected = np.array(tf.nest.flatten(model([data["x"], data["n"]], training=False))[0])
    actual = np.array(outputs["y"])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(not np.array_equal(actual, expected, equal_nan=True)))
