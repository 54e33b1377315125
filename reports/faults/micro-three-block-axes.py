"""litert/micro: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input((1, 4, 4), name="x")
    layer = layers.Conv2D(filters=1, kernel_size=(2, 2), data_format="channels_first", dilation_rate=(2, 2), use_bias=False)
    y = layer(x)
    model = keras.Model(x, {"y": y})
    layer.set_weights([np.array([[[[1.0]], [[1.0]]], [[[1.0]], [[1.0]]]], "float32")])
    return model


def inputs():
    return {"x": np.array([[[[0.0, 1.0, 2.0, 3.0], [4.0, 5.0, 6.0, 7.0], [8.0, 9.0, 10.0, 11.0], [12.0, 13.0, 14.0, 15.0]]]], "float32")}


if __name__ == "__main__":
    import tempfile
    import tensorflow as tf
    from tflite_micro import runtime

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((1, 1, 4, 4), "float32", "x")
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    flatbuffer = tf.lite.TFLiteConverter.from_saved_model(saved_model, ["serving_default"]).convert()
    interpreter = runtime.Interpreter.from_bytes(flatbuffer, arena_size=1073741824)
    for name, position in {"x": 0}.items():
        interpreter.set_input(feed[name], position)
    interpreter.invoke()
    outputs = {name: interpreter.get_output(position).copy() for name, position in {"y": 0}.items()}
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs["y"])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 7.6e-05, equal_nan=True)))
