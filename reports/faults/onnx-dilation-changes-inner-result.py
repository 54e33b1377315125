"""onnx/cpu: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers


@keras.saving.register_keras_serializable()
class DilatedConv10(layers.Layer):
    def build(self, shape):
        c = shape[-1]
        self.kernel = self.add_weight(shape=(3, 3, c, c), name="kernel")
        self.bias = self.add_weight(shape=(c,), name="bias")

    def call(self, x):
        spread = tf.space_to_batch(x, [2, 2], [[2, 2], [2, 2]])
        result = tf.nn.conv2d(spread, self.kernel, 1, "VALID")
        y = tf.batch_to_space(result, [2, 2], [[0, 0], [0, 0]]) + self.bias
        return y, result


def build():
    x = keras.Input(batch_shape=(4, 4, 4, 4), name="x9")
    y, y1 = DilatedConv10()(x)
    model = keras.Model(x, {"y": y, "y1": y1})
    rng = np.random.default_rng(0)
    for w in model.weights:
        w.assign(rng.uniform(0.5 if "variance" in w.name else -1, 1, w.shape))
    return model


def inputs():
    return {"x9": np.random.default_rng(0).uniform(-2, 2, (4, 4, 4, 4)).astype("float32")}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    import tf2onnx

    model, data = build(), inputs()
    feed = {"x9": data["x9"]}
    specs = tf.TensorSpec((4, 4, 4, 4), "float32", "x9")
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    proto, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=None)
    onnx_model = proto.SerializeToString()
    session = ort.InferenceSession(onnx_model, providers=["CPUExecutionProvider"])
    outputs = session.run(None, feed)
    expected = np.array(tf.nest.flatten(model(data["x9"], training=False))[1])
    actual = np.array(outputs[1])
    expected, actual = expected.shape, actual.shape
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(actual != expected))
