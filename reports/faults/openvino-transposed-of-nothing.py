"""openvino/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input((None, 4), name="steps")
    y = layers.Conv1DTranspose(filters=16, kernel_size=(9,))(x)
    model = keras.Model(x, {"y": y})
    rng = np.random.default_rng(0)
    for w in model.weights:
        w.assign(rng.uniform(0.5 if "variance" in w.name else -1, 1, w.shape))
    return model


def inputs():
    return {"steps": np.zeros((2, 0, 4), "float32")}


if __name__ == "__main__":
    import os
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino as ov
    import tempfile
    import tensorflow as tf

    model, data = build(), inputs()
    feed = {"steps": data["steps"]}
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model")
    ov_model = ov.convert_model(saved_model)
    # Left alone, OpenVINO computes in bf16 or f16 where the hardware has them.
    compiled = ov.compile_model(ov_model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    results = compiled([x.astype(str) if x.dtype == object else x for x in feed.values()])
    outputs = [np.array(results[index]) for index in range(len(compiled.outputs))]
    expected = np.array(tf.nest.flatten(model(data["steps"], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 1.7e-06, equal_nan=True)))
