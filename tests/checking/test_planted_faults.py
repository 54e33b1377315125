"""The suite can fail: each planted fault gives its own kind of finding, and no other."""

import pytest

from kconform.core.finding import Kind
from kconform.core.result import Status
from kconform.routes import ROUTES

pytestmark = pytest.mark.xdist_group("planted")

WEIGHTED = """
def build():
    x = keras.Input((4,), name="x")
{body}
    model = keras.Model(x, {outputs})
    rng = np.random.default_rng(0)
    model.set_weights([rng.uniform(-1, 1, w.shape) for w in model.weights])
    return model
"""
HEADS = "    a, b = layers.Dense(2)(x), layers.Dense(2)(x)"
DICT = WEIGHTED.format(body=HEADS, outputs='{"a": a, "b": b}')
LIST = WEIGHTED.format(body=HEADS, outputs="[a, b]")
SLICE = WEIGHTED.format(body="    y = x[:, 1:3]", outputs='{"y": y}')
PENALTY = WEIGHTED.format(
    body='    y = layers.Dense(2, kernel_regularizer="l2", activity_regularizer="l1")(x)',
    outputs='{"y": y}',
)
RNN = WEIGHTED.format(
    body="    y = layers.SimpleRNN(2, unroll=False)(layers.RepeatVector(3)(x))", outputs='{"y": y}'
)
LOOP = """
class Loop(layers.Layer):
    def call(self, x):
        return ops.while_loop(lambda i, h: i < 6, lambda i, h: (i + 1, ops.cos(h)), (0, x))[1]
""" + WEIGHTED.format(body="    y = Loop()(x)", outputs='{"y": y}')

FAULTS = [
    ("onnx", "swapped", DICT, Kind.NAMES),
    ("saved_model", "swapped", LIST, Kind.ORDER),
    ("litert", "renamed", DICT, Kind.NAMES),
    ("onnx", "renamed_input", DICT, Kind.NAMES),
    ("litert", "dropped_bias", DICT, Kind.VALUES),
    ("openvino", "tenth_of_a_percent", DICT, Kind.VALUES),
    ("onnx", "tenth_of_a_percent", LOOP, Kind.VALUES),
    ("onnx", "trip_too_few", LOOP, Kind.VALUES),
    ("litert", "slice_off_by_one", SLICE, Kind.VALUES),
    ("coreml", "dropped_bias", LIST, Kind.VALUES),
    ("coreml", "trip_too_few", LOOP.replace('{"y": y}', "y"), Kind.VALUES),
    ("onnx", "one_ulp", SLICE, Kind.VALUES),
    ("keras_file", "lost_penalty", PENALTY, Kind.LOSSES),
    ("config", "halved_penalty", PENALTY, Kind.LOSSES),
    ("onnx", "unrolled", RNN, Kind.STRUCTURE),
    ("openvino", "unrolled", RNN, Kind.STRUCTURE),
    ("saved_model", "unrolled", RNN, Kind.STRUCTURE),
    ("onnx", "widened", DICT, Kind.DTYPE),
    ("onnx", "last_output_lost", DICT, Kind.SHAPE),
    ("onnx", "batch_of_two_only", DICT, Kind.SHAPE),
]


@pytest.mark.parametrize(
    ("route", "fault", "source", "kind"), FAULTS, ids=[f"{f[0]}-{f[1]}-{f[3]}" for f in FAULTS]
)
def test_fault_gives_its_kind(real_checker, make_case, planted, route, fault, source, kind):
    case = make_case(source)
    device = "cpu" if route == "litert" else None
    assert real_checker.check(case, ROUTES[route], device).verdict.status is Status.PASS
    verdict = real_checker.check(case, planted(route, fault), device).verdict
    assert {finding.kind for finding in verdict.findings} == {kind}
    assert verdict.new == verdict.findings


def test_a_penalty_lost_in_the_frozen_graph(real_checker, make_case, planted):
    verdict = real_checker.check(make_case(PENALTY), planted("frozen", "lost_penalty")).verdict
    assert [finding.kind for finding in verdict.new] == [Kind.LOSSES]
