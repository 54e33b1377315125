"""openvino/cpu: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers


@keras.saving.register_keras_serializable()
class DilatedConv6(layers.Layer):
    def build(self, shape):
        c = shape[-1]
        self.kernel = self.add_weight(shape=(3, 3, c, c), name="kernel")
        self.bias = self.add_weight(shape=(c,), name="bias")

    def call(self, x):
        spread = tf.space_to_batch(x, [2, 2], [[2, 2], [2, 2]])
        result = tf.nn.conv2d(spread, self.kernel, 1, "SAME")
        y = tf.batch_to_space(result, [2, 2], [[0, 0], [0, 0]]) + self.bias
        return y


def build():
    x = keras.Input(batch_shape=(4, 4, 4, 4), name="x5")
    y = DilatedConv6()(x)
    model = keras.Model(x, {"y": y})
    rng = np.random.default_rng(0)
    for w in model.weights:
        w.assign(rng.uniform(0.5 if "variance" in w.name else -1, 1, w.shape))
    return model


def inputs():
    return {"x5": np.random.default_rng(0).uniform(-2, 2, (4, 4, 4, 4)).astype("float32")}


if __name__ == "__main__":
    import os
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino as ov
    import tempfile

    model, data = build(), inputs()
    feed = {"x5": data["x5"]}
    specs = tf.TensorSpec((4, 4, 4, 4), "float32", "x5")
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    ov_model = ov.convert_model(saved_model)
    # Left alone, OpenVINO computes in bf16 or f16 where the hardware has them.
    compiled = ov.compile_model(ov_model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    results = compiled([x.astype(str) if x.dtype == object else x for x in feed.values()])
    outputs = [np.array(results[index]) for index in range(len(compiled.outputs))]
    expected = np.array(tf.nest.flatten(model(data["x5"], training=False))[0])
    actual = np.array(outputs[0])
    expected, actual = expected.shape, actual.shape
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(actual != expected))
