"""openvino/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input(batch_shape=(1, 2), name="x")
    y = ops.floor_divide(x, 2)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[-1e-08, -0.001]], "float32")}


if __name__ == "__main__":
    import os
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino as ov
    import tempfile
    import tensorflow as tf

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((1, 2), "float32", "x")
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    ov_model = ov.convert_model(saved_model)
    # Left alone, OpenVINO computes in bf16 or f16 where the hardware has them.
    compiled = ov.compile_model(ov_model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    results = compiled([x.astype(str) if x.dtype == object else x for x in feed.values()])
    outputs = [np.array(results[index]) for index in range(len(compiled.outputs))]
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(not np.array_equal(actual, expected, equal_nan=True)))
