"""coreml/evaluator: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers, ops


@keras.saving.register_keras_serializable()
class Twice(layers.Layer):
    def call(self, x):
        return ops.fori_loop(0, 2, lambda i, h: ops.tanh(h), x)

    def compute_output_shape(self, shape):
        return shape


def build():
    x = keras.Input((4,), dtype="float64", name="x")
    y = Twice(dtype="float64")(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[0.5478467492858172, -0.9208531449445188, -1.8361059042552212, -1.9338894578858836], [1.2530809568010897, 1.6510223091108869, 0.42654310306871945, 0.9179862439359936]], "float64")}


if __name__ == "__main__":
    import coremltools as ct
    import tempfile
    import tensorflow as tf

    model, data = build(), inputs()
    specs = tf.TensorSpec((None, 4), "float64", "x")
    folder = tempfile.mkdtemp()
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    traced = function.get_concrete_function()
    # Left to itself, the converter bounds dynamic dimensions at 2.
    types = [
        ct.TensorType(t.op.name, [n if isinstance(n, int) else ct.RangeDim(*n) for n in shape])
        for t, shape in zip(traced.inputs, (((1, 4096, 2), 4),), strict=False)
    ]
    options = {"compute_precision": ct.precision["FLOAT32"], "skip_model_load": True}
    converted = ct.convert([traced], "tensorflow", types, convert_to="mlprogram", **options)
    converted.save(package := f"{folder}/" + "FLOAT32" + ".mlpackage")
    saved = ct.models.MLModel(package, skip_model_load=True)
    main = saved.get_spec().mlProgram.functions["main"]
    made = [v for op in main.block_specializations[main.opset].operations for v in op.outputs]
    axes = {v.name: v.type.tensorType.dimensions for v in made}
    shapes = {n: [d.constant.size if d.HasField("constant") else None for d in axes[n]] for n in axes}
    expected, actual = np.array(tf.nest.flatten(model(data["x"], training=False))[0]).shape, tuple(shapes["Identity"])
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(len(actual) != len(expected) or not all(a in (None, e) for a, e in zip(actual, expected))))
