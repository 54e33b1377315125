"""coreml/evaluator: dtype at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input((2,), name="x")
    y = ops.greater(x, 0)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[-1.0, 1.0]], "float32")}


if __name__ == "__main__":
    import coremltools as ct
    import tempfile
    import tensorflow as tf

    model, data = build(), inputs()
    specs = tf.TensorSpec((None, 2), "float32", "x")
    folder = tempfile.mkdtemp()
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    traced = function.get_concrete_function()
    # Left to itself, the converter bounds dynamic dimensions at 2.
    types = [
        ct.TensorType(t.op.name, [ct.RangeDim(1, 4096) if n is None else n for n in t.shape])
        for t in traced.inputs[: len(traced.inputs) - len(traced.captured_inputs)]
    ]
    options = {"compute_precision": ct.precision["FLOAT32"], "skip_model_load": True}
    converted = ct.convert([traced], "tensorflow", types, convert_to="mlprogram", **options)
    converted.save(package := f"{folder}/" + "FLOAT32" + ".mlpackage")
    saved = ct.models.MLModel(package, skip_model_load=True)
    arrays = {port.name: port.type.multiArrayType for port in saved.get_spec().description.output}
    dtypes = {name: a.ArrayDataType.Name(a.dataType).lower() for name, a in arrays.items()}
    expected, actual = np.array(tf.nest.flatten(model(data["x"], training=False))[0]).dtype.name, dtypes["Identity"]
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(actual != expected))
