"""onnx_int8/cpu: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import numpy as np
import tensorflow as tf
from tensorflow import keras

KERAS = 2


@keras.utils.register_keras_serializable()
class Best(keras.layers.Layer):
    def call(self, x):
        return tf.argmax(x, -1, tf.int32)


def build() -> keras.Model:
    x = keras.Input(batch_shape=(2, 4), name="x")
    scores = keras.layers.Dense(3, use_bias=False)(x)
    return keras.Model(x, {"scores": scores, "best": Best()(scores)})


def inputs() -> dict[str, np.ndarray]:
    return {"x": np.linspace(-2, 2, 8, dtype="float32").reshape(2, 4)}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    import tempfile
    import tf2onnx
    from onnxruntime import quantization
    from pathlib import Path
    from types import SimpleNamespace

    tf.keras.utils.set_random_seed(0)
    model, data = build(), inputs()
    feed = {"x": data["x"]}
    given = inputs()
    samples = [{"x": given["x"]}]
    specs = tf.TensorSpec((2, 4), "float32", "x")
    folder = tempfile.mkdtemp()
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    proto, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=None)
    onnx_model = proto.SerializeToString()
    feeds = iter(samples)
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    # With 7-bit weights, no sum saturates on an x86 processor without VNNI.
    options = {"activation_type": quantization.QuantType["QInt8"], "reduce_range": True}
    source, target = Path(folder, "float.onnx"), Path(folder, "static.onnx")
    source.write_bytes(onnx_model)
    quantization.quantize_static(source, target, reader, per_channel=True, **options)
    onnx_model = target.read_bytes()
    session = ort.InferenceSession(onnx_model, providers=["CPUExecutionProvider"])
    outputs = session.run(None, feed)
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[1])
    actual = np.array(outputs[1])
    expected, actual = expected.shape, actual.shape
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(actual != expected))
