"""The fp16 allowance passes what is right, and is still narrow enough to catch something."""

import numpy as np
import pytest

from drawn_graphs import draw
from kconform.core.case import load_case
from kconform.core.finding import Kind
from kconform.core.paths import CASES
from kconform.core.result import Status
from kconform.generation.graph_case import as_case
from kconform.routes import ROUTES

pytestmark = pytest.mark.xdist_group("devices")

PLAIN = load_case(CASES / "control_plain_static.py")


@pytest.mark.parametrize("number", [None, *range(30, 33)])
def test_a_right_model_passes_and_five_percent_is_caught(real_checker, planted, number):
    case = as_case(draw("training_only", count=250)[number]) if number else PLAIN
    right = real_checker.check(case, ROUTES["coreml_fp16"]).verdict
    wrong = real_checker.check(case, planted("coreml_fp16", "five_percent")).verdict
    assert right.aspects[Kind.VALUES] is Status.PASS
    assert [finding.kind for finding in wrong.new][:1] == [Kind.VALUES]


@pytest.mark.parametrize(
    ("policy", "route"),
    [("float16", "onnx"), ("mixed_float16", "openvino"), ("mixed_float16", "xla")],
)
def test_a_model_that_is_itself_in_fp16(real_checker, planted, make_case, policy, route):
    case = make_case(f"""
        def build():
            x = y = keras.Input((64,), dtype="float16", name="x")
            for _ in range(3):
                y = keras.layers.Dense(64, "tanh", dtype="{policy}")(y)
            return keras.Model(x, y)
    """)
    right = real_checker.check(case, ROUTES[route]).verdict
    wrong = real_checker.check(case, planted(route, "five_percent")).verdict
    assert right.aspects[Kind.VALUES] is Status.PASS
    assert Kind.VALUES in [finding.kind for finding in wrong.new]


def test_a_negative_result_gets_as_much_noise_as_a_positive_one(real_checker, make_case):
    case = make_case("""
        def build():
            x = keras.Input((2,), name="x")
            return keras.Model(x, keras.layers.Activation("tanh", dtype="mixed_float16")(x) * 1.5)
        def inputs():
            return {"x": np.array([[0.5503672, -0.5503672]])}
    """)
    verdict = real_checker.check(case, ROUTES["onnx"]).verdict
    assert verdict.aspects[Kind.VALUES] is Status.PASS


def test_fp16_errors_would_not_pass_in_fp32(real_checker, planted):
    verdict = real_checker.check(PLAIN, planted("coreml_fp16", "claims_fp32")).verdict
    assert verdict.aspects[Kind.VALUES] is Status.FAIL


TWO_LAYERS = """
def build():
    x = keras.Input((16,), name="x")
    return keras.Model(x, {{"y": layers.Dense(16)(x), "z": layers.Dense({}, dtype="{}")(x)}})
"""


@pytest.mark.parametrize("route", ["onnx", "openvino"])
def test_a_layer_in_fp16_widens_no_other_layers_allowance(real_checker, planted, make_case, route):
    case = make_case(TWO_LAYERS.format(32, "mixed_float16"))
    assert real_checker.check(case, ROUTES[route]).verdict.aspects[Kind.VALUES] is Status.PASS
    wrong = real_checker.check(case, planted(route, "a_twentieth_of_a_percent")).verdict
    assert [finding.output for finding in wrong.new] == ["y"]


@pytest.mark.parametrize(("factor", "code"), [(1, 0), (1.0005, 1)])
def test_one_weight_in_fp16_widens_only_its_own_allowance(command, write_case, onnx, factor, code):
    case = write_case(TWO_LAYERS.format(3, "float32"))
    assert command("export", case, "m.onnx")[0] == 0
    proto, arrays = onnx.load("m.onnx"), onnx.numpy_helper
    small, large = sorted(proto.graph.initializer, key=lambda tensor: tensor.dims[-1])
    large.CopyFrom(arrays.from_array(arrays.to_array(large) * np.float32(factor), large.name))
    cast = onnx.helper.make_node("Cast", ["half"], [small.name], to=onnx.TensorProto.FLOAT)
    small.CopyFrom(arrays.from_array(arrays.to_array(small).astype("float16"), "half"))
    proto.graph.node.insert(0, cast)
    onnx.save(proto, "m.onnx")
    assert command("check", case, "--against=m.onnx")[0] == code


def test_an_overflow_says_so(real_checker, make_case):
    case = make_case("""
        def build():
            x = keras.Input((2,), name="x")
            return keras.Model(x, ops.sqrt(ops.square(x) + 1))
        def inputs():
            return {"x": np.array([[3, 300]])}
    """)
    [finding] = real_checker.check(case, ROUTES["coreml_fp16"]).verdict.findings
    assert "overflows fp16's range: Square reaches 9e+04" in finding.detail
    assert real_checker.check(case, ROUTES["coreml"]).verdict.status is Status.PASS
