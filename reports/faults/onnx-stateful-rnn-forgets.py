"""onnx/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input(batch_shape=(2, 3, 2), name="x")
    layer = layers.SimpleRNN(stateful=True, unroll=True, units=2)
    y = layer(x)
    model = keras.Model(x, {"y": y})
    layer.set_weights([np.array([[0.27392337, -0.46042657], [-0.918053, -0.96694475]], "float32"), np.array([[0.6265405, 0.82551116], [0.21327156, 0.4589931]], "float32"), np.array([0.08724998, 0.87014484], "float32")])
    return model


def inputs():
    return {"x": np.array([[[0.54784673, -0.92085314], [-1.836106, -1.9338895], [1.253081, 1.6510223]], [[0.42654312, 0.9179862], [0.17449996, 1.7402897], [1.2634143, -1.989046]]], "float32")}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    import tensorflow as tf
    import tf2onnx

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((2, 3, 2), "float32", "x")
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    proto, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=None)
    onnx_model = proto.SerializeToString()
    session = ort.InferenceSession(onnx_model, providers=["CPUExecutionProvider"])
    for _ in range(1):  # It shows only in a later call.
        outputs = session.run(None, feed)
        model(data["x"])
    outputs = session.run(None, feed)
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 2.1e-05, equal_nan=True)))
