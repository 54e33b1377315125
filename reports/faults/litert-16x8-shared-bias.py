"""litert_16x8/xnnpack: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input(batch_shape=(2, 3), name="x")
    x1 = keras.Input(batch_shape=(2, 3), name="x1")
    layer = layers.Dense(units=2)
    y = layer(x1)
    y1 = layer(x)
    model = keras.Model([x, x1], {"y": y1, "z": y})
    rng = np.random.default_rng(0)
    for w in model.weights:
        w.assign(rng.uniform(0.5 if "variance" in w.name else -1, 1, w.shape))
    return model


def inputs():
    return {
        "x": np.array([[-2.0, -1.2, -0.4], [0.4, 1.2, 2.0]], "float32"),
        "x1": np.array([[4.0, 1.44, 0.16000001], [0.16000001, 1.44, 4.0]], "float32"),
    }


if __name__ == "__main__":
    import tempfile
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    model, data = build(), inputs()
    feed = {"x": data["x"], "x1": data["x1"]}
    given = inputs()
    samples = [{"x": given["x"], "x1": given["x1"]}]
    specs = [tf.TensorSpec((2, 3), "float32", "x"), tf.TensorSpec((2, 3), "float32", "x1")]
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    converter = tf.lite.TFLiteConverter.from_saved_model(saved_model, ["serving_default"])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: samples
    converter.target_spec.supported_ops = [
        tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8,
        tf.lite.OpsSet.TFLITE_BUILTINS,
    ]
    flatbuffer = converter.convert()
    interpreter = Interpreter(model_content=flatbuffer)
    runner = interpreter.get_signature_runner("serving_default")
    outputs = runner(**feed)
    expected = np.array(tf.nest.flatten(model([data["x"], data["x1"]], training=False))[1])
    actual = np.array(outputs["z"])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 0.062, equal_nan=True)))
