"""coreml/evaluator: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input(batch_shape=(1, None, 4), name="x6")
    layer = layers.DepthwiseConv1D(kernel_size=(2,), padding="same", dilation_rate=(2,))
    y = layer(x)
    model = keras.Model(x, {"y": y})
    layer.set_weights([np.array([[[0.0763287], [-0.31345826], [-0.26186553], [-0.25100645]], [[0.97489], [0.26551256], [0.34864786], [-0.34007308]]], "float32"), np.array([0.35983533, -0.75405526, -0.89654154, 0.7003827], "float32")])
    return model


def inputs():
    return {"x6": np.array([[[0.0, 0.5, -0.5, 1.0], [-1.0, 2.5, -2.5, 1.5], [-1.5, 0.1, -0.1, 2.5], [2.5, 3.0, -3.0, 6.0], [-6.0, 7.0, -7.0, 0.0], [0.5, -0.5, 1.0, -1.0], [2.5, -2.5, 1.5, -1.5]]], "float32")}


if __name__ == "__main__":
    import coremltools as ct
    import tempfile
    import tensorflow as tf

    model, data = build(), inputs()
    specs = tf.TensorSpec((1, None, 4), "float32", "x6")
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
    expected, actual = np.array(tf.nest.flatten(model(data["x6"], training=False))[0]).shape, tuple(shapes["Identity"])
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(len(actual) != len(expected) or not all(a in (None, e) for a, e in zip(actual, expected))))
