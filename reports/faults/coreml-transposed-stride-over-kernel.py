"""coreml/evaluator: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input((7, 4), name="x0")
    y = layers.Conv1DTranspose(filters=2, kernel_size=(2,), strides=(4,))(x)
    model = keras.Model(x, {"edges": y})
    rng = np.random.default_rng(0)
    for w in model.weights:
        w.assign(rng.uniform(0.5 if "variance" in w.name else -1, 1, w.shape))
    return model


def inputs():
    return {"x0": np.random.default_rng(0).uniform(-2, 2, (2, 7, 4)).astype("float32")}


if __name__ == "__main__":
    import coremltools as ct
    import tempfile
    import tensorflow as tf

    model, data = build(), inputs()
    specs = tf.TensorSpec((None, 7, 4), "float32", "x0")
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
    main = saved.get_spec().mlProgram.functions["main"]
    made = [v for op in main.block_specializations[main.opset].operations for v in op.outputs]
    axes = {v.name: v.type.tensorType.dimensions for v in made}
    shapes = {n: [d.constant.size if d.HasField("constant") else None for d in axes[n]] for n in axes}
    expected, actual = np.array(tf.nest.flatten(model(data["x0"], training=False))[0]).shape, tuple(shapes["Identity"])
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(len(actual) != len(expected) or not all(a in (None, e) for a, e in zip(actual, expected))))
