"""A user's program against release 0.1.0. It must keep passing as it stands.

tests/test_promises.py runs it under pytest, in a folder of its own with `their_routes` installed.
"""

import dataclasses
import inspect
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import pytest

import kconform

CASE = Path(__file__).with_name("case.py")
SHARED = (
    "--route --device --export-device --allow-listening --no-repro --opset --python --timeout "
    "--known --report-dir"
)
FLAGS = {
    "run": f"{SHARED} --profile --seed --rounds --budget --replay --shard --keras --stack-name "
    "--strict-known --repro-known",
    "check": f"{SHARED} --against --allow-code --custom --ignore --include-data --inputs "
    "--random-weights --shape",
    "inspect": "--allow --allow-code --columns --custom --json --layers --python",
    "diff": "--all --fail-on --format --json --new-stack --old-stack",
    "report": "--report-dir",
    "devices": "--python",
    "draft": "REPORT_DIR OUTPUT.toml",
}
ROUTES = (
    "concrete frozen xla saved_model keras_file h5 config litert litert_keras litert_function "
    "litert_export onnx onnx_keras onnx_export coreml coreml_fp16 openvino tff tff_functional"
)
DEVICES = (
    "cpu gpu xnnpack npu delegate cuda tensorrt coreml_ep directml webgpu openvino_ep evaluator "
    "all_units all"
)
ARGUMENTS = (
    "model inputs routes devices against ignore shapes custom allow_code random_weights python "
    "timeout report_dir"
)


def words_of(*args):
    command = [sys.executable, "-m", "kconform", *args]
    done = subprocess.run(command, capture_output=True, text=True)
    return set((done.stdout + done.stderr).translate(str.maketrans("[],=", "    ")).split())


@pytest.mark.parametrize("command", FLAGS)
def test_flags(command):
    assert set(FLAGS[command].split()) <= words_of(command, "--help")


def test_route_and_device_names():
    assert set(ROUTES.split()) <= words_of("check", CASE, "--route=?")
    assert set(DEVICES.split()) <= words_of("check", CASE, "--device=?")


def test_the_command():
    [script] = entry_points(group="console_scripts", name="kconform")
    assert script.load()(["diff", "absent", "absent"]) == 2


def test_the_api(tmp_path):
    assert set(ARGUMENTS.split()) <= set(inspect.signature(kconform.check).parameters)
    report = kconform.check(CASE, routes=["onnx", "theirs"], devices=["cpu"], timeout=120)
    assert isinstance(report, kconform.Report) and not report and not report.conforms
    assert report.statuses == {"onnx/cpu": "fail", "theirs/cpu": "pass"}
    [finding] = report.findings
    assert finding == kconform.Finding(
        "onnx", "cpu", "values", finding.detail, "onnx-floor-divide-truncates"
    )
    assert dataclasses.is_dataclass(finding) and finding.detail in str(report)
    with pytest.raises(kconform.InputError):
        kconform.check(tmp_path / "absent.keras")


def test_the_fixture(assert_conforms):
    assert assert_conforms(CASE, routes="concrete").conforms
