"""Exported files meet their vendors' rules, and hold where a CPU is more lenient than those."""

import json
from pathlib import Path

import numpy as np
import pytest

RAW_READINGS = """
    def build():
        x = keras.Input((16,), name="x")
        return keras.Model(x, {"y": layers.Dense(4)(layers.LayerNormalization()(x))})

    def inputs():
        return {"x": np.random.default_rng(0).uniform(0, 1000, (8, 16)).astype("float32")}
"""
CLIPS = """
    def build():
        x = keras.Input((None, 1), name="wave")
        h = layers.GlobalMaxPooling1D()(layers.Conv1D(4, 64, strides=32)(x))
        return keras.Model(x, {"y": layers.Dense(3)(h)})

    def inputs():
        return {"wave": np.random.default_rng(0).normal(size=(2, 16000, 1))}
"""


IN_REAL_HALVES = """
import json, onnx, case
from onnx.reference import ReferenceEvaluator

onnx.checker.check_model("m.onnx", full_check=True)
print(json.dumps(ReferenceEvaluator("m.onnx").run(None, case.inputs())[0].tolist()))
"""


def test_ops_that_would_overflow_float16_stay_in_float32(command, write_case, script, onnx):
    source = RAW_READINGS.replace("Dense(4)", "Dense(16, kernel_initializer='identity')")
    code, out, _ = command("export", write_case(source), "m.onnx", "m.mlpackage", "--quantize=fp16")
    assert code == 0, out
    x = np.random.default_rng(0).uniform(0, 1000, (8, 16))
    expected = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
    np.testing.assert_allclose(script(IN_REAL_HALVES), expected, atol=5e-3)
    [kernel] = (each for each in onnx.load("m.onnx").graph.initializer if each.dims == [16, 16])
    assert kernel.data_type == onnx.TensorProto.FLOAT16


def test_a_loop_is_written_and_judged_in_float16(command, write_case):
    case = write_case("""
        def build():
            x = keras.Input((4, 3), name="x")
            return keras.Model(x, {"y": layers.GRU(2)(layers.Dense(3)(x))})
    """)
    code, out, _ = command("export", case, "m.onnx", "--quantize=fp16")
    assert code == 0 and "Loop" in json.loads(command("inspect", "m.onnx", "--json")[1])["ops"], out


ALL_IN_HALVES = """
import onnx, tensorflow as tf, tf2onnx, case
from onnxruntime.transformers.float16 import convert_float_to_float16

model = case.build()
model.save("m.keras")
spec = [tf.TensorSpec((None, 16), name="x")]
proto, _ = tf2onnx.convert.from_function(tf.function(lambda x: model(x)), spec)
onnx.save(convert_float_to_float16(proto, keep_io_types=True), "m.onnx")
print(0)
"""


def test_a_file_that_is_right_only_because_a_cpu_has_no_float16_fails(command, write_case, script):
    write_case(RAW_READINGS)
    script(ALL_IN_HALVES)
    rows = np.random.default_rng(0).uniform(0, 1, (8, 16))
    np.savez("small.npz", x=rows)
    np.savez("large.npz", x=rows * 1000)
    against = "check", "m.keras", "--against=m.onnx"
    assert command(*against, "--inputs=small.npz", "--range=0:1")[0] == 0
    for samples in ("small.npz", "large.npz"):
        code, out, _ = command(*against, f"--inputs={samples}")
        assert code == 1 and "overflows fp16's range" in out and "really computed" in out, out
        assert ("--range x=-100:100 rules it out" in out) == (samples == "small.npz"), out


def test_a_probe_that_overflows_float16_keeps_its_ops_in_float32(command, write_case, script):
    write_case(RAW_READINGS)
    np.savez("small.npz", x=np.random.default_rng(0).uniform(0, 1, (8, 16)))
    code, out, _ = command("export", "case.py", "m.onnx", "--quantize=fp16", "--inputs=small.npz")
    assert code == 0 and "domain: x -1000:1000" in out, out
    # An overflowing variance would leave only the bias, which is zero.
    assert np.abs(script(IN_REAL_HALVES)).min(axis=1).max() > 0.01


SYMMETRIC = """
import json, onnx, tensorflow as tf, tf2onnx, case
from kconform.toolchains.onnx.quantize import to_symmetric

model = case.build()
function = tf.function(lambda x: tf.nn.relu(model(x)["y"]))
proto, _ = tf2onnx.convert.from_function(function, [tf.TensorSpec((None, 16), name="x")])
content = to_symmetric(proto.SerializeToString(), [case.inputs()], ".")
graph = onnx.load_model_from_string(content).graph
constants = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
zeros = [constants[node.input[2]] for node in graph.node if node.op_type == "DequantizeLinear"]
print(json.dumps(sorted({(str(each.dtype), bool(each.any())) for each in zeros})))
"""


def test_for_tensorrt_every_zero_point_is_an_int8_zero(write_case, script):
    write_case(RAW_READINGS.replace("Dense(4)", "Dense(4, bias_initializer='ones')"))
    assert script(SYMMETRIC) == [["int8", False]]


BOUNDS = """
import json, coremltools as ct

[port] = ct.models.MLModel("m.mlpackage", skip_model_load=True).get_spec().description.input
array = port.type.multiArrayType
print(json.dumps([[*array.shape], [each.upperBound for each in array.shapeRange.sizeRanges]]))
"""


def test_only_core_ml_has_bounds_and_they_follow_the_samples(command, write_case, script, onnx):
    code, out, _ = command("export", write_case(CLIPS), "m.onnx", "m.mlpackage")
    assert code == 0 and out.count("[2,16003,1]") == 2, out
    assert out.count("needs bounds") == 1 and "wave takes [1..4096,1..32768,1]" in out
    assert script(BOUNDS) == [[2, 16000, 1], [4096, 32768, 1]]
    graph = onnx.load("m.onnx").graph
    axes = [[d.dim_param for d in p.type.tensor_type.shape.dim] for p in graph.input]
    assert axes == [["wave_axis_0", "wave_axis_1", ""]]


#: From 9 steps on, the package is wrong. It takes up to 8, and at most two rows.
RIGHT_WITHIN_BOUNDS = """
import coremltools as ct, keras, tensorflow as tf

x = keras.Input((None, 2), name="x")
keras.Model(x, keras.ops.sum(x, axis=1)).save("m.keras")
short = tf.function(lambda x: tf.reduce_sum(x[:, :8], 1))
traced = short.get_concrete_function(tf.TensorSpec((None, None, 2), name="x"))
types = [ct.TensorType("x", [ct.RangeDim(1, 2), ct.RangeDim(1, 8), 2])]
options = {"compute_precision": ct.precision.FLOAT32, "skip_model_load": True}
ct.convert([traced], "tensorflow", types, convert_to="mlprogram", **options).save("m.mlpackage")
print(0)
"""


def test_a_package_is_never_judged_past_its_own_bounds(command, script):
    script(RIGHT_WITHIN_BOUNDS)
    check = "check", "m.keras", "--against=m.mlpackage", "--ignore=names"
    for steps in (8, 9):
        np.save(f"{steps}.npy", np.random.default_rng(0).normal(size=(5, steps, 2)))
    for flags in ((), ("--inputs=8.npy",)):
        code, out, _ = command(*check, *flags)
        assert code == 0 and "outside the artifact's own bounds were left out" in out, out
    code, _, err = command(*check, "--inputs=9.npy")
    assert code == 2 and "(5, 9, 2)" in err, err


#: The converter puts the data behind the flatbuffer by itself only from 1.5 GiB on.
REWRITTEN = """
import json, numpy as np, tensorflow as tf
from pathlib import Path
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from kconform.core.interface import Feature, Interface
from kconform.toolchains.litert.export import write

name = "a name that makes the file longer"
wanted = Interface((Feature(name, 0, None, None),), (Feature("y", 0, None, None),), {})
first = np.arange(15, dtype="float32").reshape(3, 5)
second = np.arange(35, dtype="float32").reshape(5, 7)
function = tf.function(lambda x: tf.nn.relu(x @ first) @ second)
traced = function.get_concrete_function(tf.TensorSpec((1, 3)))
seen = []
for behind in (False, True):
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], None)
    converter._experimental_use_buffer_offset = behind
    write(converter.convert(), wanted, Path("m"))
    content = Path("m").read_bytes()
    model, start = schema.Model.GetRootAs(content), np.frombuffer(content, "uint8").ctypes.data
    buffers = [model.Buffers(n) for n in range(model.BuffersLength())]
    inside = [b.DataAsNumpy().ctypes.data - start for b in buffers if b.DataLength()]
    outside = [b.Offset() for b in buffers if b.Offset() > 1]
    run = Interpreter("m").get_signature_runner()
    y = run(**dict.fromkeys(run.get_input_details(), np.ones((1, 3), "float32")))["y"]
    seen.append([bool(outside), sorted({n % 16 for n in inside + outside}), y.tolist()])
print(json.dumps(seen))
"""


def test_a_tflite_keeps_its_buffers_aligned_wherever_they_lie(script):
    y = (np.ones((1, 3)) @ np.arange(15).reshape(3, 5) @ np.arange(35).reshape(5, 7)).tolist()
    assert script(REWRITTEN) == [[False, [0], y], [True, [0], y]]


@pytest.mark.parametrize(
    ("flags", "ir_version", "oldest"),
    [([], 8, "1.9"), (["--quantize=dynamic"], 8, "1.24"), (["--quantize=16x8"], 10, "1.18")],
)
def test_an_onnx_file_says_what_it_needs(command, write_case, onnx, flags, ir_version, oldest):
    case = write_case(CLIPS.replace("(2, 16000", "(60, 640"))
    code, out, _ = command("export", case, "m.onnx", *flags)
    assert code == 0 and f"onnxruntime before {oldest} cannot load it" in out, out
    model = onnx.load("m.onnx")
    properties = {each.key: each.value for each in model.metadata_props}
    assert (model.ir_version, properties["kconform.oldest_onnxruntime"]) == (ir_version, oldest)


def test_an_xml_file_comes_with_its_hint_and_replaces_only_its_own_weights(command, write_case):
    case = write_case(RAW_READINGS)
    for _ in range(2):
        code, out, _ = command("export", case, "m.xml")
        assert code == 0 and '{"INFERENCE_PRECISION_HINT": "f32"}' in out, out
    Path("m.bin").write_text("trained weights")
    assert command("export", case, "m.xml")[0] == 2
    assert Path("m.bin").read_text() == "trained weights"


@pytest.mark.parametrize("name", ["check", "export"])
def test_a_ragged_input_is_refused_and_not_made_dense(command, write_case, name):
    case = write_case("""
        def build():
            ids = keras.Input((None,), dtype="int32", ragged=True, name="ids")
            return keras.Model(ids, ops.sum(layers.Embedding(20, 4)(ids), axis=1))
    """)
    code, _, err = command(name, case, *(["m.onnx"] if name == "export" else ["--route=onnx"]))
    assert code == 2 and "the input 'ids' is ragged" in err, err
