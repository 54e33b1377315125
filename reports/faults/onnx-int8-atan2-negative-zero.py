"""onnx_int8/cpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input(batch_shape=(1, 3), name="y")
    x1 = keras.Input(batch_shape=(1, 3), name="x")
    y = ops.arctan2(x, x1)
    return keras.Model([x, x1], {"angle": y})


def inputs():
    return {"y": np.array([[-0.0, 1.0, -1.0]], "float32"), "x": np.array([[-1.0, 1.0, 1.0]], "float32")}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    import tempfile
    import tensorflow as tf
    import tf2onnx
    from onnxruntime import quantization
    from pathlib import Path
    from types import SimpleNamespace

    model, data = build(), inputs()
    feed = {"y": data["y"], "x": data["x"]}
    given = inputs()
    samples = [{"y": given["y"], "x": given["x"]}]
    specs = [tf.TensorSpec((1, 3), "float32", "y"), tf.TensorSpec((1, 3), "float32", "x")]
    folder = tempfile.mkdtemp()
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    proto, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=None)
    onnx_model = proto.SerializeToString()
    source, target = Path(folder, "plain.onnx"), Path(folder, "prepared.onnx")
    source.write_bytes(onnx_model)
    quantization.quant_pre_process(
        str(source), str(target), skip_symbolic_shape=False
    )
    onnx_model = target.read_bytes()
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
    expected = np.array(tf.nest.flatten(model([data["y"], data["x"]], training=False))[0])
    actual = np.array(outputs[0])
    expected, actual = expected[0, 0], actual[0, 0]
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(actual.shape != expected.shape or not np.allclose(actual, expected, 0, 0.12, equal_nan=True)))
