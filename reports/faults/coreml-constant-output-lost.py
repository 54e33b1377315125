"""coreml/evaluator: names at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input(batch_shape=(1, 2), name="x")
    y = ops.full_like(x, 3)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[1.0, 2.0]], "float32")}


if __name__ == "__main__":
    import coremltools as ct
    import tempfile
    import tensorflow as tf

    model = build()
    specs = tf.TensorSpec((1, 2), "float32", "x")
    folder = tempfile.mkdtemp()
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    traced = function.get_concrete_function()
    types = None
    options = {"compute_precision": ct.precision["FLOAT32"], "skip_model_load": True}
    converted = ct.convert([traced], "tensorflow", types, convert_to="mlprogram", **options)
    converted.save(package := f"{folder}/" + "FLOAT32" + ".mlpackage")
    saved = ct.models.MLModel(package, skip_model_load=True)
    names = {"inputs": [*saved.input_description], "outputs": [*saved.output_description]}
    expected, actual = ["y"], names["outputs"]
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(not set(expected) <= set(actual)))
