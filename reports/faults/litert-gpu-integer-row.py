"""litert/gpu: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input(batch_shape=(2, 5), dtype="int32", name="x")
    y = ops.multiply(x, np.array([1, 2, 3, 4, 5], "int32"))
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[2, 3, 4, 5, 6], [7, 8, 9, 10, 11]], "int32")}


if __name__ == "__main__":
    import math
    import os
    import tempfile
    import tensorflow as tf
    from ai_edge_litert.compiled_model import CompiledModel
    from ai_edge_litert.hardware_accelerator import HardwareAccelerator
    from ai_edge_litert.options import Options
    from pathlib import Path

    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((2, 5), "int32", "x")
    folder = tempfile.mkdtemp()
    # It showed on SwiftShader, a software Vulkan driver. Without these lines it runs on a GPU.
    if Path(driver := "/usr/lib/chromium/vk_swiftshader_icd.json").exists():
        os.environ.setdefault("VK_ICD_FILENAMES", driver)
        os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
    model.export(saved_model := f"{folder}/saved_model", input_signature=[specs])
    flatbuffer = tf.lite.TFLiteConverter.from_saved_model(saved_model, ["serving_default"]).convert()
    # The CPU runs what the accelerator does not take.
    options = Options(HardwareAccelerator["GPU"] | HardwareAccelerator.CPU)
    options.gpu_options.enforce_f32 = True
    compiled = CompiledModel.from_buffer(flatbuffer, options=options)
    keys = compiled.get_signature_list()
    key = "serving_default" if "serving_default" in keys else min(keys)
    for name, port in compiled.get_input_tensor_details(key).items():
        if tuple(port["shape"]) != feed[name].shape:
            compiled.resize_input_tensor_by_name(key, name, feed[name].shape)
    sources = {name: compiled.create_input_buffer_by_name(key, name) for name in feed}
    for name, value in feed.items():
        sources[name].write(value)
    details = compiled.get_output_tensor_details(key)
    targets = {name: compiled.create_output_buffer_by_name(key, name) for name in details}
    compiled.run_by_name(key, sources, targets)
    outputs = {
        name: targets[name].read(math.prod(port["shape"]), port["dtype"]).reshape(port["shape"])
        for name, port in details.items()
    }
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs["y"])
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(not np.array_equal(actual, expected, equal_nan=True)))
