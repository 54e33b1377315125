"""onnx/cpu: shape at load. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input((3, 4), name="x")
    h = layers.GRU(units=3, dropout=0.5)(x)
    y = layers.Dense(activity_regularizer=keras.regularizers.L1(l1=0.009999999776482582), units=2)(h)
    model = keras.Model(x, {"y": y})
    rng = np.random.default_rng(0)
    for w in model.weights:
        w.assign(rng.uniform(0.5 if "variance" in w.name else -1, 1, w.shape))
    return model


def inputs():
    return {"x": np.array([[[0.54784673, -0.92085314, -1.836106, -1.9338895], [1.253081, 1.6510223, 0.42654312, 0.9179862], [0.17449996, 1.7402897, 1.2634143, -1.989046]], [[1.429617, -1.8656577, 0.9186218, -1.2973775], [1.4527156, 0.16584489, -0.8011524, -0.30925113], [-1.8867214, -1.5028669, 0.6824977, 0.58875805]]], "float32")}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    import tensorflow as tf
    import tf2onnx

    model = build()
    specs = tf.TensorSpec((None, 3, 4), "float32", "x")
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    proto, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=None)
    onnx_model = proto.SerializeToString()
    session = ort.InferenceSession(onnx_model, providers=["CPUExecutionProvider"])
    inputs, outputs = session.get_inputs(), session.get_outputs()
    names = {"inputs": [p.name for p in inputs], "outputs": [p.name for p in outputs]}
    expected, actual = 1, names["inputs"]
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(len(actual) != expected))
