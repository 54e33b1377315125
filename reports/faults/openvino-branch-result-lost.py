"""openvino/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers, ops


class Branch(layers.Layer):
    def call(self, x):
        return ops.cond(ops.mean(x) > 0, lambda: ops.tanh(x) + 0.25, lambda: x * -2.0)

    def compute_output_spec(self, x):
        return keras.KerasTensor(x.shape)


def build():
    x = keras.Input((2, 1, 4), name="other")
    x1 = keras.Input((2, 1), name="x")
    h = layers.Activation(activation="tanh")(x)
    h1 = Branch()(x1)
    y = layers.Multiply()([x, h])
    y1 = ops.sin(h1)
    return keras.Model([x, x1], {"y": y1, "y2": y})


def inputs():
    return {
        "other": np.array([[[[-1.0, -0.8, -0.6, -0.4]], [[-0.2, 0.0, 0.2, 0.4]]], [[[0.6, 0.8, 1.0, 1.2]], [[1.4, 1.6, 1.8, 2.0]]]], "float32"),
        "x": np.array([[[-0.75], [0.25]], [[-0.5], [-1.0]]], "float32"),
    }


if __name__ == "__main__":
    import os
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino as ov
    import tempfile
    import tensorflow as tf

    model, data = build(), inputs()
    feed = {"other": data["other"], "x": data["x"]}
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model")
    ov_model = ov.convert_model(saved_model)
    # Left alone, OpenVINO computes in bf16 or f16 where the hardware has them.
    compiled = ov.compile_model(ov_model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    results = compiled([x.astype(str) if x.dtype == object else x for x in feed.values()])
    outputs = [np.array(results[index]) for index in range(len(compiled.outputs))]
    expected = np.array(tf.nest.flatten(model([data["other"], data["x"]], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 1.9e-06, equal_nan=True)))
