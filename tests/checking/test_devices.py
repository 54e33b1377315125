"""Devices are chosen, found, and held to having run the model."""

import contextlib
import os
import re
from dataclasses import replace

import pytest

from kconform.checking import devices
from kconform.checking.checker import Checker
from kconform.cli import main
from kconform.core.case import load_case
from kconform.core.finding import Kind
from kconform.core.paths import CASES
from kconform.core.result import Status
from kconform.core.route import Check, Conditions
from kconform.core.stack import Stack
from kconform.processes.pool import Pool
from kconform.processes.probe import probe
from kconform.routes import ROUTES
from kconform.toolchains import TOOLCHAINS
from kconform.toolchains.litert import DELEGATE_VARIABLE

pytestmark = pytest.mark.xdist_group("devices")

PLAIN = load_case(CASES / "control_plain_static.py")
PARTLY = """
def build():
    x = keras.Input((4,), name="x")
    return keras.Model(x, {"y": ops.cumsum(layers.Dense(3)(x), axis=1)})
"""


def test_a_fault_of_the_delegate_is_not_one_of_the_plain_kernels(real_checker):
    case = load_case(CASES / "slice_end_zero_alone.py")
    delegated, plain = (real_checker.check(case, ROUTES["litert"], d) for d in ("xnnpack", "cpu"))
    assert (delegated.device, plain.device) == ("xnnpack", "cpu")
    assert [finding.kind for finding in delegated.verdict.findings] == [Kind.SHAPE]
    assert plain.verdict.status is Status.PASS


def test_a_run_that_fell_back_is_no_pass(real_checker):
    case = load_case(CASES / "int_floordiv_negative.py")
    verdict = real_checker.check(case, ROUTES["litert"], "xnnpack").verdict
    assert verdict.status is Status.SKIPPED
    assert verdict.reason.text == "fell back to the CPU: xnnpack took 0 of 1 nodes"


def test_nodes_that_were_left_to_the_cpu_are_noted(real_checker, make_case):
    whole, partly = (real_checker.check(c, ROUTES["litert"]) for c in (PLAIN, make_case(PARTLY)))
    assert (whole.verdict.status, whole.verdict.notes) == (Status.PASS, ())
    assert (partly.verdict.status, partly.verdict.notes) == (
        Status.PASS,
        ("xnnpack took 1 of 2 nodes",),
    )


def test_the_openvino_provider_runs_what_it_takes(real_checker):
    if why := real_checker.why_skipped(PLAIN, ROUTES["onnx"], "openvino_ep"):
        pytest.skip(why.text)
    assert real_checker.check(PLAIN, ROUTES["onnx"], "openvino_ep").verdict.status is Status.PASS


def test_a_provider_that_onnxruntime_leaves_out_is_a_fall_back(real_checker):
    """Asked for a provider that it lacks, onnxruntime only warns and uses the CPU."""
    if not real_checker.why_skipped(PLAIN, ROUTES["onnx"], "directml"):
        pytest.skip("DirectML is present")
    verdict = real_checker.pool.run(Check(PLAIN, ROUTES["onnx"], "directml")).verdict
    assert verdict.status is Status.SKIPPED
    assert "left DmlExecutionProvider out" in verdict.reason.text


def test_tensorflow_nodes_are_traced_to_their_device(real_checker, planted):
    """The CPU stands in for a GPU that takes the nodes, and an absent GPU for one that does not."""
    taken = real_checker.pool.run(Check(PLAIN, planted("concrete", "cpu_as_gpu"), "cpu")).verdict
    assert taken.status is Status.PASS
    if real_checker.why_skipped(PLAIN, ROUTES["concrete"], "gpu"):
        left = real_checker.pool.run(
            Check(PLAIN, planted("saved_model", "absent_gpu"), "cpu")
        ).verdict
        assert left.status is Status.SKIPPED
        assert re.fullmatch(r"fell back to the CPU: gpu took 0 of [1-9]\d* nodes", left.reason.text)


@pytest.mark.parametrize(("fault", "notes"), [("apple", 0), ("apple_off", 1)])
def test_the_evaluator_is_held_to_apples_runtime(real_checker, planted, fault, notes):
    """With a stand-in for `predict`, which needs macOS."""
    verdict = real_checker.pool.run(Check(PLAIN, planted("coreml", fault), "evaluator")).verdict
    assert sum("evaluator disagrees" in note for note in verdict.notes) == notes
    assert verdict.evaluator_disagrees == bool(notes)
    assert (verdict.aspects[Kind.VALUES] is Status.FAIL) == bool(notes)


def test_only_devices_that_the_machine_may_have_are_tried():
    bare = Stack("python", {"onnxruntime-ep-openvino": "1"}, frozenset({"linux"}))
    nvidia = Stack("python", {}, frozenset({"linux", "nvidia"}))
    assert devices.chosen("onnxruntime", [], bare) == ["cpu"]
    assert devices.chosen("onnxruntime", ["all"], bare) == ["cpu", "openvino_ep"]
    assert devices.chosen("onnxruntime", [], nvidia) == ["cpu", "cuda", "tensorrt"]
    assert devices.chosen("coreml", [], bare) == ["evaluator"]
    assert devices.chosen("litert", ["cpu", "cuda"], bare) == ["cpu"]


@pytest.mark.toolchains
def test_the_list_gives_a_reason_for_each_absence(capfd, monkeypatch):
    monkeypatch.setenv(DELEGATE_VARIABLE, "libabsent.so")
    assert main(["devices"]) == 0
    out = capfd.readouterr().out
    assert len(re.findall(r"(?m)^  \w+ +(?:present|absent) +\S", out)) == sum(
        len(each.devices) for each in TOOLCHAINS.values()
    )
    assert re.search(r"xnnpack +present", out)
    assert re.search(r"delegate +absent +cannot load libabsent.so", out)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--device=directml"], "the device directml is absent (onnxruntime: needs Windows)"),
        (["--device=xnnpack", "--route=onnx"], "none of the chosen routes has the device xnnpack"),
    ],
)
def test_an_absent_device_is_an_error(capfd, forked_suite, args, message):
    assert main(["check", PLAIN.path, *args]) == 2
    assert message in capfd.readouterr().err
    run = forked_suite(*args)
    assert run.code == 4
    assert message in run.output


def test_coremltools_without_its_compiled_parts_is_absent(tmp_path, monkeypatch):
    """As pip builds it where there is no wheel."""
    (found := tmp_path / "coremltools-9.0.dist-info").mkdir()
    (found / "METADATA").write_text("Name: coremltools\nVersion: 9.0\n")
    (found / "RECORD").write_text("coremltools/__init__.py,,\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with contextlib.closing(Checker(probe(), [], Conditions())) as checker:
        verdict = checker.check(PLAIN, ROUTES["coreml"]).verdict
    assert (
        verdict.status is Status.SKIPPED and "has no wheel for this platform" in verdict.reason.text
    )


def test_only_the_workers_of_an_accelerator_see_cuda(real_checker):
    stack = replace(real_checker.stack, features=frozenset({"linux", "nvidia"}))
    onnxruntime, task = TOOLCHAINS["onnxruntime"], ("os:getenv", {"key": "CUDA_VISIBLE_DEVICES"})
    with contextlib.closing(Pool(stack, Conditions())) as pool:
        plain, cuda = (pool.ask(*task, device=onnxruntime.device(d)) for d in ("cpu", "cuda"))
    assert (plain, cuda) == ("-1", os.getenv("CUDA_VISIBLE_DEVICES"))
