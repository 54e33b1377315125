"""litert/xnnpack: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input((3, 4), name="x")
    layer = layers.Conv1D(filters=2, kernel_size=(3,), data_format="channels_first", use_bias=False)
    y = layer(x)
    model = keras.Model(x, {"y": y})
    layer.set_weights([np.array([[[0.019839346, -0.24151957], [0.42868394, -0.49761367], [-0.13290405, -0.39628005]], [[-0.0011761785, 0.61567265], [0.068632126, -0.0791108], [0.35538107, 0.09911281]], [[0.011582553, -0.03498596], [-0.44952974, 0.18273878], [-0.018791795, 0.5899187]]], "float32")])
    return model


def inputs():
    return {"x": np.array([[[-1.0, -0.9130435, -0.82608694, -0.73913044], [-0.65217394, -0.5652174, -0.47826087, -0.39130434], [-0.3043478, -0.2173913, -0.13043478, -0.04347826]], [[0.04347826, 0.13043478, 0.2173913, 0.3043478], [0.39130434, 0.47826087, 0.5652174, 0.65217394], [0.73913044, 0.82608694, 0.9130435, 1.0]]], "float32")}


if __name__ == "__main__":
    import tempfile
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model")
    flatbuffer = tf.lite.TFLiteConverter.from_saved_model(saved_model, ["serving_default"]).convert()
    interpreter = Interpreter(model_content=flatbuffer)
    runner = interpreter.get_signature_runner("serving_default")
    outputs = runner(**feed)
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs["y"])
    expected, actual = expected.shape, actual.shape
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(actual != expected))
