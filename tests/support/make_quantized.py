"""Writes a trained classifier into the current folder, and the ways in which people quantize it."""

import os
from pathlib import Path
from types import SimpleNamespace

os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
import coremltools as ct
import keras
import numpy as np
import onnx
import onnxruntime as ort
import openvino as ov
import openvino.opset13 as ov_ops
import tensorflow as tf
import tf2onnx
from keras import layers
from onnx import helper, numpy_helper
from onnxruntime import quantization

from scripts.quantized_faults import FAULTS, spoiled


def classifier():
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 4
    images = rng.uniform(50, 200, (4, 8, 8, 3))[labels] + rng.normal(0, 50, (400, 8, 8, 3))
    images = images.clip(0, 255).astype("float32")
    image = keras.Input((8, 8, 3), name="image")
    biased = {"bias_initializer": keras.initializers.RandomUniform(-0.5, 0.5)}
    x = layers.Conv2D(8, 3, name="conv", **biased)(layers.Rescaling(1 / 255)(image))
    x = layers.Flatten()(layers.MaxPooling2D()(layers.ReLU(max_value=1.0)(x)))
    x = layers.Dense(32, activation="relu", name="hidden", **biased)(x)
    scores = layers.Dense(4, activation="softmax", name="scores", **biased)(x)
    model = keras.Model(image, {"scores": scores})
    model.compile("adam", {"scores": "sparse_categorical_crossentropy"})
    model.fit(images[:300], {"scores": labels[:300]}, epochs=12, verbose=0)
    model.save("model.keras")
    np.savez("samples.npz", image=images[300:])
    return model, images[:100]


def litert(name, rows, saved="saved", **settings):
    converter = tf.lite.TFLiteConverter.from_saved_model(saved)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if rows is not None:
        converter.representative_dataset = lambda: [[rows]]
    for key, value in settings.items():
        setattr(converter, key, value)
    Path(f"{name}.tflite").write_bytes(converter.convert())


def static(name, rows, **options):
    feeds = iter([{"image": rows}])
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    options = {"per_channel": True, "reduce_range": True} | options
    quantization.quantize_static("float.onnx", f"{name}.onnx", reader, **options)


def with_eight_bits(rows):
    """Also saves how far this processor's saturating sums move the scores, if at all."""
    static("eight_bits", rows, reduce_range=False)
    scores = []
    for setting in "01":
        options = ort.SessionOptions()
        options.add_session_config_entry("session.x64quantprecision", setting)
        session = ort.InferenceSession("eight_bits.onnx", options)
        scores += session.run(None, dict(np.load("samples.npz")))
    np.save("saturation.npy", np.abs(scores[0] - scores[1]).max())


def with_integer_ends():
    """Without its first QuantizeLinear and its last DequantizeLinear."""
    proto = onnx.load("good.onnx")
    graph = proto.graph
    [first] = [node for node in graph.node if "image" in node.input]
    [last] = [node for node in graph.node if "scores" in node.output]
    new = {first.output[0]: "image", last.input[0]: "scores"}
    graph.node.remove(first)
    graph.node.remove(last)
    for names in (each for node in graph.node for each in (node.input, node.output)):
        names[:] = [new.get(name, name) for name in names]
    for port in (*graph.input, *graph.output):
        port.type.tensor_type.elem_type = onnx.TensorProto.INT8
    del graph.value_info[:]
    onnx.save(proto, "integer_ends.onnx")


def in_a_branch(source, name):
    """The whole of a dynamic-range model as the branches of an If."""
    proto = onnx.load(f"{source}.onnx")
    inner = proto.graph
    inputs, outputs = list(inner.input), list(inner.output)
    for node in inner.node:
        node.output[:] = ["inner" if each == "scores" else each for each in node.output]
    result = [helper.make_tensor_value_info("inner", onnx.TensorProto.FLOAT, None)]
    body = helper.make_graph(inner.node, "body", [], result, inner.initializer)
    choice = helper.make_node("If", ["always"], ["scores"], then_branch=body, else_branch=body)
    always = [numpy_helper.from_array(np.array(True), "always")]
    proto.graph.CopyFrom(helper.make_graph([choice], "outer", inputs, outputs, always))
    onnx.save(proto, f"{name}.onnx")


def openvino(name, gain=1.0, rows=None):
    """Its matrices as NNCF stores them, and with `rows` a FakeQuantize of the input."""
    model = ov.convert_model("saved")
    for node in (each for each in model.get_ops() if each.get_type_name() == "MatMul"):
        weight = node.input_value(1).get_node().data
        # One scale for each unit of the result.
        axis = int(node.get_attributes()["transpose_b"])
        scale = np.abs(weight).max(axis, keepdims=True) / 127
        levels = ov_ops.convert(ov_ops.constant(np.round(weight / scale).astype("int8")), "f32")
        real = ov_ops.multiply(levels, (scale * gain).astype("float32"))
        node.input(1).replace_source_output(real.output(0))
    if rows is not None:
        image, ends = model.get_parameters()[0], [np.float32(0), rows.max()] * 2
        users = image.output(0).get_target_inputs()
        rounded = ov_ops.fake_quantize(image, *ends, 256)
        for user in users:
            user.replace_source_output(rounded.output(0))
    ov.save_model(model, f"{name}.xml", compress_to_fp16=False)


def coreml(function):
    tools, traced = ct.optimize.coreml, [function.get_concrete_function()]
    shape = [ct.TensorType("image", (ct.RangeDim(1, 200), 8, 8, 3))]
    options = {"compute_precision": ct.precision.FLOAT32, "skip_model_load": True}
    old, new = (
        ct.convert(traced, "tensorflow", shape, minimum_deployment_target=target, **options)
        for target in (ct.target.iOS16, ct.target.iOS18)
    )
    blocks = {"dtype": "int4", "granularity": "per_block", "block_size": 8}
    linear, table = tools.OpLinearQuantizerConfig, tools.OpPalettizerConfig
    for name, model, compress, config in (
        ("affine", old, tools.linear_quantize_weights, linear("linear", weight_threshold=100)),
        ("int4", new, tools.linear_quantize_weights, linear(weight_threshold=1000, **blocks)),
        ("table", old, tools.palettize_weights, table("uniform", 6, weight_threshold=100)),
        ("new_table", new, tools.palettize_weights, table("uniform", 6, weight_threshold=100)),
    ):
        compress(model, tools.OptimizationConfig(config)).save(f"{name}.mlpackage")


def recurrent():
    """Its only large kernels are used inside its loop."""
    x = keras.Input((5, 16), batch_size=2, name="x")
    model = keras.Model(x, {"y": layers.GRU(32)(x)})
    model.save("gru.keras")
    np.savez("steps.npz", x=np.random.default_rng(0).normal(size=(8, 5, 16)))
    model.export("gru", input_signature=[tf.TensorSpec(x.shape, name="x")], verbose=False)
    litert("gru", None, "gru")


def main():
    keras.utils.set_random_seed(0)
    model, rows = classifier()
    model.export("saved", verbose=False)
    spec = [tf.TensorSpec((None, 8, 8, 3), name="image")]
    function = tf.function(lambda image: model(image), input_signature=spec)
    tf2onnx.convert.from_function(function, spec, output_path="float.onnx")
    for name, calibration in (("good", rows), ("narrow", rows / 255)):
        litert(name, calibration)
        static(name, calibration)
        openvino(name, rows=calibration)
    litert("integer_ends", rows, inference_input_type=tf.uint8, inference_output_type=tf.int8)
    litert("dynamic", None)
    static("operators", rows, quant_format=quantization.QuantFormat.QOperator)
    with_eight_bits(rows)
    static("float_weights", rows, extra_options={"AddQDQPairToWeight": True})
    quantization.quantize_dynamic("float.onnx", "dynamic.onnx", reduce_range=True)
    with_integer_ends()
    in_a_branch("dynamic", "branch")
    for fault in FAULTS:
        for suffix in (".tflite", ".onnx"):
            Path(fault + suffix).write_bytes(spoiled(Path("good" + suffix).read_bytes(), fault))
    Path("wrong_dynamic.onnx").write_bytes(spoiled(Path("dynamic.onnx").read_bytes(), FAULTS[0]))
    in_a_branch("wrong_dynamic", "wrong_branch")
    openvino("weights")
    openvino("wrong_weights", gain=1.5)
    coreml(function)
    recurrent()


if __name__ == "__main__":
    main()
