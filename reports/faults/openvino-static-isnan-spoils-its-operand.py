"""openvino/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input(batch_shape=(2, 3, 4), name="x0")
    x1 = keras.Input(batch_shape=(2, 3, 4), name="x1")
    y = ops.logaddexp(x, x1)
    return keras.Model([x, x1], {"y0": y})


def inputs():
    return {
        "x0": np.random.default_rng(0).uniform(-2, 2, (2, 3, 4)).astype("float32"),
        "x1": np.random.default_rng(1).uniform(-2, 2, (2, 3, 4)).astype("float32"),
    }


if __name__ == "__main__":
    import os
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino as ov
    import tempfile
    import tensorflow as tf

    model, data = build(), inputs()
    feed = {"x0": data["x0"], "x1": data["x1"]}
    specs = [tf.TensorSpec((2, 3, 4), "float32", "x0"), tf.TensorSpec((2, 3, 4), "float32", "x1")]
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    ov_model = ov.convert_model(saved_model)
    # Left alone, OpenVINO computes in bf16 or f16 where the hardware has them.
    compiled = ov.compile_model(ov_model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    results = compiled(list(feed.values()))
    outputs = [np.array(results[index]) for index in range(len(compiled.outputs))]
    expected = np.array(tf.nest.flatten(model([data["x0"], data["x1"]], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 1.5e-05, equal_nan=True)))
