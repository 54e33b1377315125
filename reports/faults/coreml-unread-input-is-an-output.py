"""coreml/evaluator: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
from keras import layers


def build() -> keras.Model:
    x, mask = (keras.Input(batch_shape=(1, 2), name=name) for name in ("x", "mask"))
    return keras.Model([x, mask], {"y": layers.Lambda(lambda both: both[0] * 2, (2,))([x, mask])})


if __name__ == "__main__":
    import coremltools as ct
    import tempfile
    import tensorflow as tf

    model = build()
    specs = [tf.TensorSpec((1, 2), "float32", "x"), tf.TensorSpec((1, 2), "float32", "mask")]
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
    names = {"inputs": [*saved.input_description], "outputs": [*saved.output_description]}
    expected, actual = 1, names["outputs"]
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(len(set(actual)) != expected))
