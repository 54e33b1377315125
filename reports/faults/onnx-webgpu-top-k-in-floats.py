"""onnx/webgpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input(batch_shape=(2, 3), dtype="int32", name="x")
    y = ops.sort(x)
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[-2147483647, 1, 0], [3, 2, 1]], "int32")}


if __name__ == "__main__":
    import os
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import importlib
    import importlib.util
    import onnxruntime as ort
    import tempfile
    import tensorflow as tf
    import tf2onnx
    from pathlib import Path

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((2, 3), "int32", "x")
    folder = tempfile.mkdtemp()
    # It showed on SwiftShader, a software Vulkan driver. Without these lines it runs on a GPU.
    if Path(driver := "/usr/lib/chromium/vk_swiftshader_icd.json").exists():
        os.environ.setdefault("VK_ICD_FILENAMES", driver)
        os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    proto, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=None)
    onnx_model = proto.SerializeToString()
    if all(each.ep_name != "WebGpuExecutionProvider" for each in ort.get_ep_devices()):
        library = importlib.import_module("onnxruntime_ep_webgpu").get_library_path()
        ort.register_execution_provider_library("onnxruntime_ep_webgpu", library)
    found = [each for each in ort.get_ep_devices() if each.ep_name == "WebGpuExecutionProvider"]
    ep_devices = [each for each in found if each.ep_metadata.get("ov_device", "CPU") == "CPU"][:1]
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
    options.add_provider_for_devices(ep_devices, {})
    session = ort.InferenceSession(onnx_model, options, enable_fallback=False)
    outputs = session.run(None, feed)
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs[0])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(not np.array_equal(actual, expected, equal_nan=True)))
