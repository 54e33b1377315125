"""coreml_int8/evaluator: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf


GAMMA, BETA = np.float32([0.5, 1.5]), np.float32([0.25, -0.5])


@keras.saving.register_keras_serializable()
class Normalize(keras.layers.Layer):
    def call(self, x):
        mean = tf.reduce_mean(x, -1)
        variance = tf.reduce_mean(tf.math.squared_difference(x, mean), -1)
        factor = tf.math.rsqrt(variance + 0.001) * GAMMA
        return x * factor + (BETA - mean * factor)


def build():
    x = keras.Input(batch_shape=(2, 2, 2), name="x")
    y = Normalize()(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[[0.54784673, -0.92085314], [-1.836106, -1.9338895]], [[1.253081, 1.6510223], [0.42654312, 0.9179862]]], "float32")}


if __name__ == "__main__":
    import coremltools as ct
    import tempfile
    from coremltools.converters.mil.frontend.milproto.load import load as load_program
    from coremltools.converters.mil.mil import Builder, Function
    from coremltools.converters.mil.mil.types import nptype_from_builtin

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((2, 2, 2), "float32", "x")
    folder = tempfile.mkdtemp()
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    traced = function.get_concrete_function()
    types = None
    options = {"compute_precision": ct.precision["FLOAT32"], "skip_model_load": True}
    converted = ct.convert([traced], "tensorflow", types, convert_to="mlprogram", **options)
    converted.save(package := f"{folder}/" + "FLOAT32" + ".mlpackage")
    # Left to itself, it passes over every weight of under 2,048 elements.
    linear = ct.optimize.coreml.OpLinearQuantizerConfig(mode="linear_symmetric", weight_threshold=0)
    config = ct.optimize.coreml.OptimizationConfig(global_config=linear)
    saved = ct.models.MLModel(package, skip_model_load=True)
    ct.optimize.coreml.linear_quantize_weights(saved, config).save(f"{folder}/int8.mlpackage")
    package = f"{folder}/int8.mlpackage"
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
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 5.7e-05, equal_nan=True)))
