"""coreml/evaluator: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf


class Averaged(keras.layers.Layer):
    def call(self, x):
        return x * (1.0 / tf.cast(tf.shape(x)[0], "float32"))


def build():
    x = keras.Input((2,), name="x")
    y = Averaged()(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[2.0, 4.0], [6.0, 8.0]], "float32")}


if __name__ == "__main__":
    import coremltools as ct
    import tempfile
    from coremltools.converters.mil.frontend.milproto.load import load as load_program
    from coremltools.converters.mil.mil import Builder, Function
    from coremltools.converters.mil.mil.types import nptype_from_builtin

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((None, 2), "float32", "x")
    folder = tempfile.mkdtemp()
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    traced = function.get_concrete_function()
    # Left to itself, the converter bounds dynamic dimensions at 2.
    types = [
        ct.TensorType(t.op.name, [n if isinstance(n, int) else ct.RangeDim(*n) for n in shape])
        for t, shape in zip(traced.inputs, (((1, 4096, 2), 2),), strict=False)
    ]
    options = {"compute_precision": ct.precision["FLOAT32"], "skip_model_load": True}
    converted = ct.convert([traced], "tensorflow", types, convert_to="mlprogram", **options)
    converted.save(package := f"{folder}/" + "FLOAT32" + ".mlpackage")
    saved = ct.models.MLModel(package, skip_model_load=True)
    by_the_docs = {}
    # coremltools' own value inference, op by op. On macOS, MLModel.predict does this.
    spec = saved.get_spec()
    main = load_program(spec, spec.specificationVersion, saved.weights_dir).functions["main"]
    known = {n: feed[n].astype(nptype_from_builtin(v.dtype)) for n, v in main.inputs.items()}
    def value(v):
        return [*map(value, v)] if isinstance(v, (tuple, list)) else known.get(v.name, v.val)
    with Function({}):
        for op in (op for op in main.operations if op.op_type != "const"):
            args = {name: value(v) for name, v in op.inputs.items()}
            if op.op_type in by_the_docs:
                known[op.outputs[0].name] = by_the_docs[op.op_type](**args).astype("float32")
                continue
            made = getattr(Builder, op.op_type)(**args)
            made = made if isinstance(made, (tuple, list)) else [made]
            known |= {old.name: new.val for old, new in zip(op.outputs, made, strict=True)}
            if any(new.val is None for new in made):
                break
    outputs = {var.name: value(var) for var in main.outputs}
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs["Identity"])
    if actual.dtype == object:
        print("cannot tell: it needs macOS, since coremltools cannot infer this value")
        raise SystemExit(2)
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 1.5e-05, equal_nan=True)))
