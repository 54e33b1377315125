"""The pinned cases give the verdicts that were established without kconform."""

import json

import pytest

from kconform.checking.devices import chosen
from kconform.core.case import load_case
from kconform.core.finding import Kind
from kconform.core.paths import CASES
from kconform.core.result import Status
from kconform.routes import ROUTES

EXPECTED = json.loads((CASES / "expected.json").read_text())


@pytest.mark.parametrize("name", list(EXPECTED))
def test_verdicts(real_checker, name):
    case = load_case(CASES / f"{name}.py")
    for route, expected in EXPECTED[name].items():
        devices = chosen(ROUTES[route].toolchain, [], real_checker.stack)
        verdicts = [real_checker.check(case, ROUTES[route], each).verdict for each in devices]
        kinds = {finding.kind for verdict in verdicts for finding in verdict.findings}
        if expected == "pass":
            assert not kinds, (route, verdicts)
            assert Status.PASS in {verdict.status for verdict in verdicts}, (route, verdicts)
        else:
            assert Kind(expected) in kinds, route


@pytest.mark.parametrize("path", sorted(CASES.glob("control_*.py")), ids=lambda path: path.stem)
def test_the_controls_pass_on_the_core_ml_evaluator(real_checker, path):
    verdict = real_checker.check(load_case(path), ROUTES["coreml"], "evaluator").verdict
    # coremltools converts no Keras 3 RNN that is not unrolled.
    refused = [finding.known for finding in verdict.findings] == ["coreml-maximum-iterations"]
    assert refused or verdict.aspects[Kind.VALUES] is Status.PASS, verdict


def test_the_dynamic_tensor_array_is_caught_on_the_core_ml_evaluator(real_checker):
    case = load_case(CASES / "founding_loop_in_layer.py")
    verdict = real_checker.check(case, ROUTES["coreml"], "evaluator").verdict
    assert Kind.SHAPE in {finding.kind for finding in verdict.findings}


@pytest.mark.parametrize(
    ("name", "route", "signature"),
    [
        ("founding_named_outputs", "concrete", "['prediction'] are renamed ['Identity:0']"),
        ("founding_loop_on_input", "onnx_keras", "KeyError: 'while_body_"),
        ("founding_slice_keras2", "keras_file", "Cannot serialize object Ellipsis"),
        ("founding_slice_keras3", "h5", "Unknown layer: 'GetItem'"),
        ("founding_activity_regularizer", "frozen", "UnliftableError"),
    ],
)
def test_founding_scenarios_fail_as_reported(real_checker, name, route, signature):
    [finding] = real_checker.check(load_case(CASES / f"{name}.py"), ROUTES[route]).verdict.findings
    assert signature in finding.detail
    assert finding.known


def test_a_loop_in_a_layer_becomes_one_onnx_loop(real_checker):
    result = real_checker.check(load_case(CASES / "founding_loop_in_layer.py"), ROUTES["onnx"])
    assert result.verdict.status is result.verdict.aspects[Kind.STRUCTURE] is Status.PASS


def test_results_use_the_public_names_of_operators(real_checker):
    def ops(name):
        return set(real_checker.check(load_case(CASES / f"{name}.py"), ROUTES["concrete"]).ops)

    assert ops("int_floordiv_negative") == {"ops.floor_divide"}
    assert ops("where_sqrt") == {"ops.greater", "ops.sqrt", "ops.where"}
    assert ops("sequential_dense") == {"layers.Dense"}
    assert ops("slice_end_zero_alone") == {"getitem"}
