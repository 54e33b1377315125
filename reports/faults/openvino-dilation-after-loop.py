"""openvino/cpu: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input(batch_shape=(4, None, 2), name="x")
    layer = layers.SimpleRNN(return_sequences=True, units=2)
    h = layer(x)
    layer1 = layers.Conv1D(filters=2, kernel_size=(2,), padding="causal", dilation_rate=(4,))
    y = layer1(h)
    model = keras.Model(x, {"y": y})
    layer.set_weights([np.array([[-0.43409503, -0.7433628], [-0.53885627, 0.44917107]], "float32"), np.array([[0.9943024, 0.10659593], [-0.10659593, 0.99430245]], "float32"), np.array([0.0, 0.0], "float32")])
    layer1.set_weights([np.array([[[-0.26696324, 0.41034693], [-0.11948651, -0.15318245]], [[0.20658892, -0.8053304], [0.45807356, -0.23013812]]], "float32"), np.array([0.0, 0.0], "float32")])
    return model


def inputs():
    return {"x": np.array([[[0.54784673, -0.92085314], [-1.836106, -1.9338895], [1.253081, 1.6510223], [0.42654312, 0.9179862]], [[0.17449996, 1.7402897], [1.2634143, -1.989046], [1.429617, -1.8656577], [0.9186218, -1.2973775]], [[1.4527156, 0.16584489], [-0.8011524, -0.30925113], [-1.8867214, -1.5028669], [0.6824977, 0.58875805]], [[0.46154046, -0.46528977], [1.9888397, 1.9233414], [0.74216795, 0.6018371], [0.7537869, -0.4443143]]], "float32")}


if __name__ == "__main__":
    import os
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino as ov
    import tempfile
    import tensorflow as tf

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((4, None, 2), "float32", "x")
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    ov_model = ov.convert_model(saved_model)
    # Left alone, OpenVINO computes in bf16 or f16 where the hardware has them.
    compiled = ov.compile_model(ov_model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    results = compiled([x.astype(str) if x.dtype == object else x for x in feed.values()])
    outputs = [np.array(results[index]) for index in range(len(compiled.outputs))]
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs[0])
    expected, actual = expected.shape, actual.shape
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(actual != expected))
