"""openvino/cpu: crash at run. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers


@keras.saving.register_keras_serializable()
class Gather1(layers.Layer):
    def call(self, x, x1):
        return tf.gather(x, x1, axis=1, batch_dims=1)


def build():
    x = keras.Input(batch_shape=(1, 3, 4), name="x0")
    x1 = keras.Input(batch_shape=(1, 2), dtype="int32", name="x1")
    y = Gather1()(x, x1)
    return keras.Model([x, x1], {"y": y})


def inputs():
    return {
        "x0": np.array([[[0.0, 0.5, -0.5, 1.0], [-1.0, 2.5, -2.5, 1.5], [-1.5, 0.1, -0.1, 2.5]]], "float32"),
        "x1": np.array([[2, 1]], "int32"),
    }


def main():
    import os
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino as ov
    import tempfile

    model, data = build(), inputs()
    feed = {"x0": data["x0"], "x1": data["x1"]}
    specs = [tf.TensorSpec((1, 3, 4), "float32", "x0"), tf.TensorSpec((1, 2), "int32", "x1")]
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    ov_model = ov.convert_model(saved_model)
    # Left alone, OpenVINO computes in bf16 or f16 where the hardware has them.
    compiled = ov.compile_model(ov_model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    results = compiled([x.astype(str) if x.dtype == object else x for x in feed.values()])
    outputs = [np.array(results[index]) for index in range(len(compiled.outputs))]


if __name__ == "__main__":
    import multiprocessing

    child = multiprocessing.get_context("spawn").Process(target=main, daemon=True)
    child.start()
    child.join(150)
    actual = "still running" if child.is_alive() else f"exit status {child.exitcode}"
    print("expected exit status 0", "\nactual  ", actual)
    child.kill()
    raise SystemExit(int(actual != "exit status 0"))
