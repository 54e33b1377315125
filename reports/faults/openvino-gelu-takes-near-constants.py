"""openvino/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers


@keras.saving.register_keras_serializable()
class GeluByTanh7(layers.Layer):
    def call(self, x):
        inner = x + 0.044715 * x**3
        gate = tf.tanh(0.8 * inner) + 1
        y = 0.5 * x * gate
        return y


def build():
    x = keras.Input(batch_shape=(4, 4, 4), name="x6")
    y = GeluByTanh7()(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x6": np.random.default_rng(0).uniform(-2, 2, (4, 4, 4)).astype("float32")}


if __name__ == "__main__":
    import os
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino as ov
    import tempfile

    model, data = build(), inputs()
    feed = {"x6": data["x6"]}
    specs = tf.TensorSpec((4, 4, 4), "float32", "x6")
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    ov_model = ov.convert_model(saved_model)
    # Left alone, OpenVINO computes in bf16 or f16 where the hardware has them.
    compiled = ov.compile_model(ov_model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    results = compiled([x.astype(str) if x.dtype == object else x for x in feed.values()])
    outputs = [np.array(results[index]) for index in range(len(compiled.outputs))]
    expected = np.array(tf.nest.flatten(model(data["x6"], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 1.4e-05, equal_nan=True)))
