"""litert_16x8/micro: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input((4,), name="x")
    y = layers.ReLU(max_value=6.0)(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[-3.0, 1.0, 2.0, 9.0]], "float32")}


if __name__ == "__main__":
    import tempfile
    import tensorflow as tf
    from tflite_micro import runtime

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    given = inputs()
    samples = [{"x": given["x"]}]
    specs = tf.TensorSpec((1, 4), "float32", "x")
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
    interpreter = runtime.Interpreter.from_bytes(flatbuffer, arena_size=1073741824)
    for name, position in {"x": 0}.items():
        interpreter.set_input(feed[name], position)
    interpreter.invoke()
    outputs = {name: interpreter.get_output(position).copy() for name, position in {"y": 0}.items()}
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs["y"])
    expected, actual = expected[0, 3], actual[0, 3]
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 0.00036, equal_nan=True)))
