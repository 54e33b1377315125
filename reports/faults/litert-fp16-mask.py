"""litert_fp16/xnnpack: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input(batch_shape=(1, 2), name="x")
    x1 = keras.Input(batch_shape=(1, 2), dtype="bool", name="keep")
    y = layers.Softmax()(x, mask=x1)
    return keras.Model([x, x1], {"y": y})


def inputs():
    return {"x": np.array([[-100000.0, 0.0]], "float32"), "keep": np.array([[True, False]], "bool")}


if __name__ == "__main__":
    import tempfile
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    model, data = build(), inputs()
    feed = {"keep": data["keep"], "x": data["x"]}
    specs = [tf.TensorSpec((1, 2), "float32", "x"), tf.TensorSpec((1, 2), "bool", "keep")]
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    converter = tf.lite.TFLiteConverter.from_saved_model(saved_model, ["serving_default"])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.target_spec.supported_types = [tf.float16]
    flatbuffer = converter.convert()
    interpreter = Interpreter(model_content=flatbuffer)
    runner = interpreter.get_signature_runner("serving_default")
    outputs = runner(**feed)
    expected = np.array(tf.nest.flatten(model([data["x"], data["keep"]], training=False))[0])
    actual = np.array(outputs["y"])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 0.0039, equal_nan=True)))
