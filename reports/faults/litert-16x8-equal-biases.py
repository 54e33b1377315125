"""litert_16x8/xnnpack: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers, ops


def build():
    x = keras.Input(batch_shape=(2, 3), name="x")
    h = ops.multiply(x, x)
    h1 = ops.multiply(h, 3)
    layer = layers.Dense(units=2)
    y = layer(h1)
    layer1 = layers.Dense(units=2)
    y1 = layer1(x)
    model = keras.Model(x, {"y": y1, "z": y})
    layer.set_weights([np.array([[0.5, 0.5], [0.5, 0.5], [0.5, 0.5]], "float32"), np.array([1.0, 1.0], "float32")])
    layer1.set_weights([np.array([[1.0, 1.0], [1.0, 1.0], [1.0, 1.0]], "float32"), np.array([1.0, 1.0], "float32")])
    return model


def inputs():
    return {"x": np.array([[-2.0, -1.2, -0.4], [0.4, 1.2, 2.0]], "float32")}


if __name__ == "__main__":
    import tempfile
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    given = inputs()
    samples = [{"x": given["x"]}]
    specs = tf.TensorSpec((2, 3), "float32", "x")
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
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs["y"])
    expected, actual = expected[0, 0], actual[0, 0]
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 0.044, equal_nan=True)))
