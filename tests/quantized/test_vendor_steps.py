"""What an int8 export does around the quantizers: folding, loops, state and learned ranges."""

import re
from pathlib import Path

import pytest

from kconform.core.result import Status
from kconform.routes import ROUTES

ROWS = """
def inputs(seed=0):
    return {{"x": np.random.default_rng(seed).normal(size={}).astype("float32")}}
"""
UNEVEN_CHANNELS = """
def build():
    keras.utils.set_random_seed(0)
    x = keras.Input((8, 8, 8), name="x")
    convolution, norm = layers.DepthwiseConv2D(3, use_bias=False), layers.BatchNormalization()
    model = keras.Model(x, {"y": layers.Conv2D(4, 1)(norm(convolution(x)))})
    scale = np.geomspace(0.1, 30, 8, dtype="float32")
    convolution.kernel.assign(convolution.kernel * scale[:, None])
    norm.moving_variance.assign(scale**2)
    return model
"""


def test_a_batch_norm_is_folded_before_onnxruntime_quantizes(command, write_case):
    case = write_case(UNEVEN_CHANNELS + ROWS.format((60, 8, 8, 8)))
    code, out, _ = command("export", case, "m.onnx", "--quantize=int8")
    assert code == 0 and "left in floats" not in out, out
    assert float(re.search(r"SQNR (\S+) dB", out)[1]) > 25


SAME_AS_THE_CONVERTER = """
import json, case, tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from kconform.toolchains.litert import int8, quantize

case.build().export("saved", verbose=False)
samples, converters = [case.inputs()], [quantize.converter_for("saved", "int8") for _ in range(2)]
ranged = int8.calibrated(converters[1], samples)
files = quantize.to_int8(converters[0], samples), int8.quantized(ranged, [])
runners = (Interpreter(model_content=file).get_signature_runner() for file in files)
theirs, ours = (runner(**case.inputs(seed=1))["y"] for runner in runners)
print(json.dumps(bool((theirs == ours).all())))
"""


def test_the_steps_one_by_one_give_what_the_converter_gives(write_case, script):
    write_case(UNEVEN_CHANNELS + ROWS.format((4, 8, 8, 8)))
    assert script(SAME_AS_THE_CONVERTER) is True


RECURRENT = """
def build():
    keras.utils.set_random_seed(0)
    x = keras.Input(({steps}, 8), batch_size={rows}, name="x")
    h = layers.LSTM(64, return_sequences=True, stateful={stateful}, name="first")(x * 4)
    h = layers.GRU(64, return_sequences=True, stateful={stateful}, name="second")(h)
    return keras.Model(x, {{"y": layers.SimpleRNN(8, stateful={stateful}, name="third")(h)}})
"""
ON_SEQUENCES = """
import json, case, numpy as np
from scripts.runtimes import LOADERS

x = case.inputs(seed=1)["x"][:4]
keras = np.array(case.build()(x)["y"])
files = (LOADERS[suffix](f"m{suffix}")({"x": x})["y"] for suffix in (".tflite", ".onnx"))
print(json.dumps([float(np.abs(y - keras).max() / np.ptp(keras)) for y in files]))
"""


def test_recurrent_layers_get_int8_weights_and_stay_loops(command, write_case, script):
    source = RECURRENT.format(steps=6, rows=4, stateful=False) + ROWS.format((64, 6, 8))
    code, out, _ = command("export", write_case(source), "m.tflite", "m.onnx", "--quantize=int8")
    assert code == 0 and "left in floats, which" not in out, out
    assert max(script(ON_SEQUENCES)) < 0.1
    # The kernels take 175 kB in float32.
    assert all(Path(name).stat().st_size < 110_000 for name in ("m.tflite", "m.onnx"))


ON_A_STREAM = """
import json, case, numpy as np, tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

run, model, pairs = Interpreter("m.tflite").get_signature_runner(), case.build(), []
taken, given = run.get_input_details(), run.get_output_details()
state = {k: np.full(p["shape"], p["quantization"][1], "int8") for k, p in taken.items() if k != "x"}
step = tf.function(model)
for frame in case.inputs(seed=1)["x"][:, None]:
    scale, zero_point = taken["x"]["quantization"]
    levels = np.clip(np.round(frame / scale) + zero_point, -128, 127).astype("int8")
    results = run(x=levels, **state)
    state = {name: results[f"{name}_next"] for name in state}
    scale, zero_point = given["y"]["quantization"]
    pairs.append(((results["y"].astype(int) - zero_point) * scale, step(frame)["y"]))
actual, keras = np.array(pairs).swapaxes(0, 1)
lost = np.abs(actual - keras).max(-1) > 0.1 * np.ptp(keras)
print(json.dumps([len(state), float(lost.mean())]))
"""


def test_integer_state_is_passed_back_as_it_is(command, write_case, script):
    source = RECURRENT.format(steps=1, rows=1, stateful=True) + ROWS.format((400, 1, 8))
    flags = "--quantize=int8", "--explicit-state", "--integer-only"
    code, out, _ = command("export", write_case(source), "m.tflite", *flags)
    assert code == 0 and re.search(r"lose most: .*first \(layers.LSTM\)", out), out
    pieces, lost = script(ON_A_STREAM)
    assert pieces == 4 and 100 * lost <= float(
        re.search(r"at most (\S+)% of rows are lost", out)[1]
    )


LEARNED = """
fake = tf.quantization.fake_quant_with_min_max_vars

class Trained(layers.Layer):
    def build(self, shape):
        self.kernel = self.add_weight((shape[-1], 16))

    def call(self, x):
        product = fake(x, -8.0, 8.0) @ fake(self.kernel, -1.0, 1.0, narrow_range=True)
        return fake(tf.nn.relu(product), 0.0, 6.0)

def build():
    keras.utils.set_random_seed(0)
    x = keras.Input((8,), name="x")
    return keras.Model(x, {"y": layers.Dense(2)(Trained()(x))})
"""
SCALES = """
import json, onnx
from ai_edge_litert.interpreter import Interpreter

graph = onnx.load("m.onnx").graph
constants = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
scales = [constants[node.input[1]] for node in graph.node if node.op_type == "DequantizeLinear"]
in_litert = [each["quantization"][0] for each in Interpreter("m.tflite").get_tensor_details()]
print(json.dumps([in_litert, [float(each.max()) for each in scales]]))
"""


def test_learned_ranges_are_kept(command, write_case, script):
    case = write_case(LEARNED + ROWS.format((60, 8)))
    code, out, _ = command("export", case, "m.tflite", "m.onnx", "--quantize=int8")
    assert code == 0, out
    in_litert, in_onnx = script(SCALES)
    for learned in (16 / 255, 1 / 127, 6 / 255):
        assert pytest.approx(learned) in in_litert and pytest.approx(learned) in in_onnx
    # No tensor is rounded twice: those three, and the head's kernel and result.
    assert len(in_onnx) == 5


@pytest.mark.parametrize("opset", [15, 18])
def test_a_normalizations_mean_stays_out_of_int8_pooling(command, write_case, onnx, opset):
    """That kernel raises on a mean of about zero, which can crash onnxruntime."""
    case = write_case("""
        def build():
            x = keras.Input((5, 16), name="x")
            return keras.Model(x, {"y": layers.LayerNormalization()(layers.Dense(16)(x))})

        def inputs():
            return {"x": np.random.default_rng(0).normal(size=(60, 5, 16)).astype("float32")}
    """)
    code, out, _ = command("export", case, "m.onnx", "--quantize=int8", f"--opset={opset}")
    assert code == 0 and "mean_by_sum" not in out, out
    ops = {node.op_type for node in onnx.load("m.onnx").graph.node}
    assert "ReduceMean" in ops and "GlobalAveragePool" not in ops


UNBIASED_GEMM = """
import json, numpy as np, onnx, onnx.parser
from pathlib import Path
from kconform.toolchains.onnx.export_quantize import _dynamic

proto = onnx.parser.parse_model('''
    <ir_version: 8, opset_import: ["" : 15]>
    g (float[2,8] x) => (float[2,8] y) {y = Gemm<beta = 0.0, transB = 1>(x, w)}
''')
proto.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(8, dtype="float32"), "w"))
content = _dynamic(proto.SerializeToString(), [], Path.cwd())
print(json.dumps([node.op_type for node in onnx.load_model_from_string(content).graph.node]))
"""


def test_the_gemm_that_tf2onnx_makes_of_an_einsum_is_quantized(script):
    ops = script(UNBIASED_GEMM)
    assert "MatMulInteger" in ops and "Gemm" not in ops


@pytest.mark.parametrize("route", ["litert_dynamic", "onnx_dynamic"])
def test_a_learned_range_may_clip_the_input(real_checker, make_case, route):
    case = make_case("""
        def build():
            x = keras.Input((8,), name="x")
            fake = tf.quantization.fake_quant_with_min_max_args
            return keras.Model(x, {"y": layers.Lambda(lambda x: fake(x, -1, 1))(x)})

        def inputs():
            return {"x": np.linspace(-2, 2, 16, dtype="float32").reshape(2, 8)}
    """)
    assert real_checker.check(case, ROUTES[route]).verdict.status is Status.PASS
