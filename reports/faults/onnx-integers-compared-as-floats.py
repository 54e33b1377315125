"""onnx/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input(batch_shape=(1, 2), dtype="int32", name="x")
    x1 = keras.Input(batch_shape=(1, 2), dtype="int32", name="x1")
    y = ops.less(x, x1)
    return keras.Model([x, x1], {"y": y})


def inputs():
    return {"x": np.array([[16777216, 2147483646]], "int32"), "x1": np.array([[16777217, 2147483647]], "int32")}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    import tensorflow as tf
    import tf2onnx

    model, data = build(), inputs()
    feed = {"x": data["x"], "x1": data["x1"]}
    specs = [tf.TensorSpec((1, 2), "int32", "x"), tf.TensorSpec((1, 2), "int32", "x1")]
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    proto, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=None)
    onnx_model = proto.SerializeToString()
    session = ort.InferenceSession(onnx_model, providers=["CPUExecutionProvider"])
    outputs = session.run(None, feed)
    expected = np.array(tf.nest.flatten(model([data["x"], data["x1"]], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(not np.array_equal(actual, expected, equal_nan=True)))
