"""litert/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input((2,), name="x")
    x1 = keras.Input((2,), name="y")
    y = ops.multiply(x, x1)
    return keras.Model([x, x1], {"out": y})


def inputs():
    return {"x": np.array([[3e+38, 1.0]], "float32"), "y": np.array([[2.0, 2.0]], "float32")}


if __name__ == "__main__":
    import tempfile
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    model, data = build(), inputs()
    feed = {"x": data["x"], "y": data["y"]}
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model")
    flatbuffer = tf.lite.TFLiteConverter.from_saved_model(saved_model, ["serving_default"]).convert()
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=flatbuffer, experimental_op_resolver_type=plain)
    runner = interpreter.get_signature_runner("serving_default")
    outputs = runner(**feed)
    expected = np.array(tf.nest.flatten(model([data["x"], data["y"]], training=False))[0])
    actual = np.array(outputs["out"])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(not np.array_equal(actual, expected, equal_nan=True)))
