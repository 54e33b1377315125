"""coreml/evaluator: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers


@keras.saving.register_keras_serializable()
class DilatedConv6(layers.Layer):
    def build(self, shape):
        c = shape[-1]
        self.kernel = self.add_weight(shape=(3, 3, c, c), name="kernel")
        self.bias = self.add_weight(shape=(c,), name="bias")

    def call(self, x):
        spread = tf.space_to_batch(x, [2, 2], [[2, 2], [2, 2]])
        result = tf.nn.conv2d(spread, self.kernel, 1, "SAME")
        y = tf.batch_to_space(result, [2, 2], [[0, 0], [0, 0]]) + self.bias
        return y


def build():
    x = keras.Input(batch_shape=(4, 4, 4, 4), name="x5")
    y = DilatedConv6()(x)
    model = keras.Model(x, {"y": y})
    rng = np.random.default_rng(0)
    for w in model.weights:
        w.assign(rng.uniform(0.5 if "variance" in w.name else -1, 1, w.shape))
    return model


def inputs():
    return {"x5": np.random.default_rng(0).uniform(-2, 2, (4, 4, 4, 4)).astype("float32")}


if __name__ == "__main__":
    import coremltools as ct
    import tempfile

    model, data = build(), inputs()
    specs = tf.TensorSpec((4, 4, 4, 4), "float32", "x5")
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
    expected, actual = np.array(tf.nest.flatten(model(data["x5"], training=False))[0]).shape, tuple(shapes["Identity"])
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(len(actual) != len(expected) or not all(a in (None, e) for a, e in zip(actual, expected))))
