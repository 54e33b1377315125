"""jax/litert/xnnpack: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import os

if __name__ == "__main__":
    os.environ["KERAS_BACKEND"] = "jax"

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input((1, 1), name="x")
    layer = layers.GroupedQueryAttention(head_dim=2, num_query_heads=2, num_key_value_heads=2, use_bias=False)
    y = layer(x, x)
    model = keras.Model(x, {"y": y})
    layer.set_weights([np.array([[[0.0, 1.0], [2.0, 3.0]]], "float32"), np.array([[[0.0, 1.0], [2.0, 3.0]]], "float32"), np.array([[[0.0, 1.0], [2.0, 3.0]]], "float32"), np.array([[[0.0], [1.0]], [[2.0], [3.0]]], "float32")])
    return model


def inputs():
    return {"x": np.array([[[1.0]], [[2.0]]], "float32")}


if __name__ == "__main__":
    import tempfile
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model")
    flatbuffer = tf.lite.TFLiteConverter.from_saved_model(saved_model, ["serving_default"]).convert()
    interpreter = Interpreter(model_content=flatbuffer)
    runner = interpreter.get_signature_runner("serving_default")
    outputs = runner(**feed)
    expected = keras.ops.convert_to_numpy(keras.tree.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs["y"])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 0.00022, equal_nan=True)))
