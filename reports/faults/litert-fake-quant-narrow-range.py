"""litert/xnnpack: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers


@keras.saving.register_keras_serializable()
class FakeQuantWithMinMaxArgs5(layers.Layer):
    def call(self, x):
        return tf.quantization.fake_quant_with_min_max_args(x, -1.3, 2.1, narrow_range=True)


def build():
    x = keras.Input(batch_shape=(2, None, 4), name="x4")
    y = FakeQuantWithMinMaxArgs5()(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x4": np.array([[[-1.1101938, 0.074319884, -1.6813841, 0.30975884], [-1.6555184, -0.1788421, 0.6707465, -1.4857128], [1.7054819, 1.7264167, -0.10173115, 0.8468341]], [[-1.4260972, -1.3063891, 1.0762788, -0.45740402], [1.2940319, 1.7767998, -1.1597004, 0.65271235], [0.7271182, 1.305475, -1.5555793, -1.9002331]]], "float32")}


if __name__ == "__main__":
    import tempfile
    from ai_edge_litert.interpreter import Interpreter

    model, data = build(), inputs()
    feed = {"x4": data["x4"]}
    specs = tf.TensorSpec((2, None, 4), "float32", "x4")
    folder = tempfile.mkdtemp()
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    flatbuffer = tf.lite.TFLiteConverter.from_saved_model(saved_model, ["serving_default"]).convert()
    interpreter = Interpreter(model_content=flatbuffer)
    runner = interpreter.get_signature_runner("serving_default")
    outputs = runner(**feed)
    expected = np.array(tf.nest.flatten(model(data["x4"], training=False))[0])
    actual = np.array(outputs["y"])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 3.4e-06, equal_nan=True)))
