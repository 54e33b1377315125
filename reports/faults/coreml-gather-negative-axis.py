"""coreml/evaluator: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
import tensorflow as tf


@keras.saving.register_keras_serializable()
class Net(keras.layers.Layer):
    def call(self, x):
        return tf.gather(x, tf.cast(x[:, 0, :1] * 0, tf.int32), axis=-1, batch_dims=1)


def build():
    x = keras.Input(batch_shape=(2, 3, 4), name="x")
    y = Net()(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[[0.54784673, -0.92085314, -1.836106, -1.9338895], [1.253081, 1.6510223, 0.42654312, 0.9179862], [0.17449996, 1.7402897, 1.2634143, -1.989046]], [[1.429617, -1.8656577, 0.9186218, -1.2973775], [1.4527156, 0.16584489, -0.8011524, -0.30925113], [-1.8867214, -1.5028669, 0.6824977, 0.58875805]]], "float32")}


if __name__ == "__main__":
    import coremltools as ct
    import tempfile

    model, data = build(), inputs()
    specs = tf.TensorSpec((2, 3, 4), "float32", "x")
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
