"""coreml/evaluator: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers


@keras.saving.register_keras_serializable()
class InstanceNorm3(layers.Layer):
    def build(self, shape):
        c = shape[-1]
        self.gamma = self.add_weight(shape=(c,), name="gamma")
        self.beta = self.add_weight(shape=(c,), name="beta")

    def call(self, x):
        mean = tf.reduce_mean(x, [2, 3], True)
        variance = tf.reduce_mean(tf.math.squared_difference(x, mean), [1, 2], True)
        factor = tf.math.rsqrt(variance + 1e-3) * self.gamma
        y = x * factor + (self.beta - mean * factor)
        return y


def build():
    x = keras.Input(batch_shape=(4, 4, 4, 4), name="x2")
    y = InstanceNorm3()(x)
    model = keras.Model(x, {"y": y})
    rng = np.random.default_rng(0)
    for w in model.weights:
        w.assign(rng.uniform(0.5 if "variance" in w.name else -1, 1, w.shape))
    return model


def inputs():
    return {"x2": np.random.default_rng(0).uniform(-2, 2, (4, 4, 4, 4)).astype("float32")}


if __name__ == "__main__":
    import coremltools as ct
    import tempfile
    from coremltools.converters.mil.frontend.milproto.load import load as load_program
    from coremltools.converters.mil.mil import Builder, Function
    from coremltools.converters.mil.mil.types import nptype_from_builtin

    def _standardized(x, axes, epsilon):
        return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)
    def per_channel(vector, x):
        """Shaped to broadcast along the second axis, where MIL keeps channels."""
        return np.reshape(vector, (-1,) + (1,) * (x.ndim - 2))
    OPS = {}
    def op(function):
        OPS[function.__name__.removesuffix("_")] = function
        return function
    @op
    def instance_norm(x, gamma = 1, beta = 0, epsilon = 1e-5):
        standard = _standardized(x, tuple(range(2, x.ndim)), epsilon)
        return standard * per_channel(gamma, x) + per_channel(beta, x)
    model, data = build(), inputs()
    feed = {"x2": data["x2"]}
    specs = tf.TensorSpec((4, 4, 4, 4), "float32", "x2")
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
    by_the_docs = {"instance_norm": instance_norm}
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
    expected = np.array(tf.nest.flatten(model(data["x2"], training=False))[0])
    actual = np.array(outputs["Identity"])
    if actual.dtype == object:
        print("cannot tell: it needs macOS, since coremltools cannot infer this value")
        raise SystemExit(2)
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 2e-05, equal_nan=True)))
