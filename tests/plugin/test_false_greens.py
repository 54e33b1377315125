"""A run is not green, and its report says why, when little was checked or something broke."""

import dataclasses

import pytest

from kconform.checking.devices import Discovery
from kconform.core.errors import InputError
from kconform.core.stack import Stack
from kconform.plugin.item_results import ItemResults
from kconform.routes import ROUTES
from nights import Night

PINNED = ("suites/test_pinned.py::test_pinned_case", "--route=concrete")


def test_a_run_that_is_mostly_inconclusive_is_not_green(tmp_path):
    night = Night(tmp_path, *PINNED, unsure="^(?!gelu_exact)").ended()
    assert night.code == pytest.ExitCode.NO_TESTS_COLLECTED
    assert "checks are inconclusive, so this run is not green" in night.output
    assert "no new finding" not in (night.report / "index.html").read_text()


@pytest.mark.parametrize(
    ("fault", "words"), [("raise", "ImportError: planted"), ("die", "crashed while running")]
)
def test_an_error_beside_a_finding_is_a_result(tmp_path, fault, words):
    tests = "-n1", "-k", "gelu_exact or argmax_plain"
    night = Night(tmp_path, *PINNED, *tests, wrong="^argmax", **{fault: "^gelu_exact"}).ended()
    [error] = [result for result in night.results if result.get("reason_code") == "own_error"]
    assert (error["case"], error["route"]) == (
        "test_pinned_case[gelu_exact-concrete-cpu]",
        "concrete",
    )
    assert night.code == 1 and words in error["reason"]


def test_a_test_that_checks_no_model_does_not_pass():
    with pytest.raises(pytest.skip.Exception, match="it checked no model"):
        ItemResults().conclude()


def test_the_models_that_only_tensorflow_can_run_are_checked_on_it(tmp_path):
    tests = "suites/test_operators.py", "--route=onnx", "-k", "tf.cumsum"
    night = Night(tmp_path, *tests).ended()
    assert night.code == 0 and "skipped" not in night.output, night.output
    assert [result["ops"] for result in night.results] == [["tf.cumsum"]]


def test_a_named_route_that_is_absent_is_an_error():
    stack = Stack("python", {"tensorflow": "2", "tf2onnx": "1", "onnx": "1", "coremltools": "9"})
    discovery = Discovery(dataclasses.replace(stack, broken={"coremltools": "no wheel"}), None)
    discovery.require_routes([ROUTES["concrete"]], [])
    for route, devices, words in [
        ("onnx", [], "the route onnx is absent: python does not have onnxruntime"),
        ("coreml", [], "the route coreml is absent on evaluator: no wheel"),
        ("concrete", ["cuda"], "the route concrete has none of the chosen devices"),
    ]:
        with pytest.raises(InputError, match=words):
            discovery.require_routes([ROUTES[route]], devices)


def test_the_suite_and_check_refuse_it(forked_suite, fresh_command, write_case):
    routes = "--route=concrete", "--route=tff"
    run = forked_suite(*routes)
    assert run.code == pytest.ExitCode.USAGE_ERROR and "the route tff is absent" in run.output
    code, _, err = fresh_command("check", write_case("def build(): ..."), *routes)
    assert code == 2 and "the route tff is absent" in err
