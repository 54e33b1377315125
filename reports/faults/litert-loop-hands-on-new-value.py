"""litert/xnnpack: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf


@keras.saving.register_keras_serializable()
class Net(keras.layers.Layer):
    def call(self, x):
        def body(i, new, old):
            return i + 1, old + 1, new

        _, new, old = tf.while_loop(lambda i, *_: i < 3, body, (0, x, x * -2))
        return new + 100 * old

    def compute_output_shape(self, shape):
        return shape


def build():
    x = keras.Input(batch_shape=(2, 2), name="x")
    y = Net()(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[1.0, 2.0], [3.0, 4.0]], "float32")}


if __name__ == "__main__":
    import tempfile
    from ai_edge_litert.interpreter import Interpreter

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((2, 2), "float32", "x")
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    flatbuffer = tf.lite.TFLiteConverter.from_saved_model(saved_model, ["serving_default"]).convert()
    interpreter = Interpreter(model_content=flatbuffer)
    runner = interpreter.get_signature_runner("serving_default")
    outputs = runner(**feed)
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs["y"])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(not np.array_equal(actual, expected, equal_nan=True)))
