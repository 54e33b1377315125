"""coreml/evaluator: dtype at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf


@keras.saving.register_keras_serializable()
class Net(keras.layers.Layer):
    def call(self, x):
        return tf.tanh(x)


def build():
    x = keras.Input(batch_shape=(1, 2), dtype="float16", name="x")
    y = Net(dtype="float16")(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[0.548, -0.921]], "float16")}


if __name__ == "__main__":
    import coremltools as ct
    import tempfile

    model, data = build(), inputs()
    specs = tf.TensorSpec((1, 2), "float16", "x")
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
    arrays = {port.name: port.type.multiArrayType for port in saved.get_spec().description.output}
    dtypes = {name: a.ArrayDataType.Name(a.dataType).lower() for name, a in arrays.items()}
    expected, actual = np.array(tf.nest.flatten(model(data["x"], training=False))[0]).dtype.name, dtypes["Identity"]
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(actual != expected))
