"""litert/xnnpack: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf


@keras.saving.register_keras_serializable()
class Kept(keras.layers.Layer):
    """The scores of the boxes that survive suppression. A row is four corners and a score."""

    def call(self, rows):
        boxes, scores = rows[:, :4], rows[:, 4]
        kept = tf.image.non_max_suppression(boxes, scores, max_output_size=4, iou_threshold=0.5)
        return tf.gather(scores, kept)


def build():
    x = keras.Input((5,), name="x")
    y = Kept()(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[0.0, 0.0, 2.0, 2.0, 0.25], [0.0, 0.0, 2.0, 2.25, 0.75], [4.0, 4.0, 5.0, 5.0, 0.5]], "float32")}


if __name__ == "__main__":
    import tempfile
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
