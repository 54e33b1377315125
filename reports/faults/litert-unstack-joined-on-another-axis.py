"""litert/xnnpack: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import numpy as np
import tensorflow as tf
from tensorflow import keras

KERAS = 2


@keras.utils.register_keras_serializable()
class Net(keras.layers.Layer):
    def call(self, x):
        return tf.concat(tf.unstack(x, axis=-1), 1)


def build() -> keras.Model:
    x = keras.Input(batch_shape=(1, 2, 3), name="x")
    return keras.Model(x, {"y": Net()(x)})


def inputs() -> dict[str, np.ndarray]:
    return {"x": np.arange(6).reshape(1, 2, 3).astype("float32")}


if __name__ == "__main__":
    import tempfile
    from ai_edge_litert.interpreter import Interpreter

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((1, 2, 3), "float32", "x")
    folder = tempfile.mkdtemp()
    serve = tf.function(lambda inputs: model(inputs, training=False), input_signature=[specs])
    tf.saved_model.save(model, saved_model := f"{folder}/saved_model", serve)
    flatbuffer = tf.lite.TFLiteConverter.from_saved_model(saved_model, ["serving_default"]).convert()
    interpreter = Interpreter(model_content=flatbuffer)
    runner = interpreter.get_signature_runner("serving_default")
    outputs = runner(**feed)
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs["y"])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(not np.array_equal(actual, expected, equal_nan=True)))
