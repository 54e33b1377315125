"""openvino/cpu: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf


@keras.saving.register_keras_serializable()
class Iterates(keras.layers.Layer):
    def call(self, x):
        def body(i, h, array):
            h = tf.tanh(h) + 0.5
            return i + 1, h, array.write(i, h)

        array = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
        _, last, array = tf.while_loop(lambda i, h, array: i < 4, body, (0, x, array))
        return last, array.stack()


def build():
    x = keras.Input(batch_shape=(2, 3), name="x")
    y, y1 = Iterates()(x)
    return keras.Model(x, {"last": y, "steps": y1})


def inputs():
    return {"x": np.array([[-2.0, 0.0, 1.0], [3.0, -0.5, 0.25]], "float32")}


if __name__ == "__main__":
    import os
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino as ov
    import tempfile

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((2, 3), "float32", "x")
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    ov_model = ov.convert_model(saved_model)
    # Left alone, OpenVINO computes in bf16 or f16 where the hardware has them.
    compiled = ov.compile_model(ov_model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    results = compiled([x.astype(str) if x.dtype == object else x for x in feed.values()])
    outputs = [np.array(results[index]) for index in range(len(compiled.outputs))]
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[1])
    actual = np.array(outputs[1])
    expected, actual = expected.shape, actual.shape
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(actual != expected))
