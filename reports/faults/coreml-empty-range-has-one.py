"""coreml/evaluator: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np


def build():
    x = keras.Input(batch_shape=(2, 1), name="x")
    y = x[:, 1:]
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[0.0], [1.0]], "float32")}


if __name__ == "__main__":
    import coremltools as ct
    import tempfile
    import tensorflow as tf

    model, data = build(), inputs()
    specs = tf.TensorSpec((2, 1), "float32", "x")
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
    main = saved.get_spec().mlProgram.functions["main"]
    made = [v for op in main.block_specializations[main.opset].operations for v in op.outputs]
    axes = {v.name: v.type.tensorType.dimensions for v in made}
    shapes = {n: [d.constant.size if d.HasField("constant") else None for d in axes[n]] for n in axes}
    expected, actual = np.array(tf.nest.flatten(model(data["x"], training=False))[0]).shape, tuple(shapes["Identity"])
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(len(actual) != len(expected) or not all(a in (None, e) for a, e in zip(actual, expected))))
