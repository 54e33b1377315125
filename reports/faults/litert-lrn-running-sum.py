"""litert/xnnpack: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers


@keras.saving.register_keras_serializable()
class LocalResponse(layers.Layer):
    def call(self, x):
        return tf.nn.local_response_normalization(x, 1, 1.0, 1.0, 0.5)


def build():
    x = keras.Input((1, 1, 3), name="x")
    y = LocalResponse()(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[[[262144.0, 0.0, 2.0]]]], "float32")}


if __name__ == "__main__":
    import tempfile
    from ai_edge_litert.interpreter import Interpreter

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model")
    flatbuffer = tf.lite.TFLiteConverter.from_saved_model(saved_model, ["serving_default"]).convert()
    interpreter = Interpreter(model_content=flatbuffer)
    runner = interpreter.get_signature_runner("serving_default")
    outputs = runner(**feed)
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs["y"])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 1.9e-06, equal_nan=True)))
