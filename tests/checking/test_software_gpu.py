"""LiteRT's GPU accelerator and onnxruntime's WebGPU provider, on a software Vulkan driver."""

import contextlib
import json
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from kconform.checking.checker import Checker
from kconform.checking.known.files import load_known_issues
from kconform.core.case import load_case
from kconform.core.errors import InputError
from kconform.core.finding import Kind
from kconform.core.paths import CASES
from kconform.core.reason import Why
from kconform.core.route import Conditions
from kconform.processes.software_gpu import VARIABLES, find_driver
from kconform.processes.workers import SHARED_WORKERS
from kconform.report.tally import state
from kconform.routes import ROUTES

pytestmark = pytest.mark.xdist_group("software gpu")

PLACES = pytest.mark.parametrize(("route", "device"), [("litert", "gpu"), ("onnx", "webgpu")])
PLAIN = load_case(CASES / "control_plain_static.py")
MODEL = """
def build():
    x = keras.Input({shape}, name="x")
    return keras.Model(x, {{"y": {result}}})

def inputs():
    return {{"x": np.float32({values})}}
"""
NORMAL = "np.random.default_rng(0).uniform(-3, 3, (2, 64))"
MATRICES = "np.arange(1, 25).reshape(2, 3, 4)"


@pytest.fixture(scope="module")
def checker(real_checker):
    try:
        stack = replace(real_checker.stack, software_gpu=find_driver())
    except InputError as error:
        pytest.skip(str(error))
    with contextlib.closing(Checker(stack, load_known_issues(), Conditions())) as made:
        yield made


@pytest.fixture
def verdict_of(checker, make_case):
    def check(result, route="litert", device="gpu", values=NORMAL, shape=(64,)):
        case = make_case(MODEL.format(shape=shape, result=result, values=values))
        return checker.check(case, ROUTES[route], device).verdict

    return check


@PLACES
def test_a_shader_may_use_its_published_bound(verdict_of, checker, route, device):
    verdict = verdict_of("ops.sin(x)", route, device)
    assert verdict.status == "pass" and verdict.unjudged == 0
    assert verdict.worst.allowance <= 1.01 * 2**-11
    assert f"on {checker.stack.software_gpu}, and not on a GPU" in verdict.notes


@pytest.mark.parametrize(
    ("route", "device", "result", "left_open"),
    [
        ("litert", "gpu", "ops.sin(x)", "1e6, np.inf"),
        ("onnx", "webgpu", "ops.sin(x)", "1e6, np.inf"),
        ("onnx", "webgpu", "ops.cosh(x)", "89, -89"),
        ("onnx", "webgpu", "ops.arcsinh(x)", "1e20, 1e30"),
        ("litert", "gpu", "ops.not_equal(x, 0.5)", "np.nan, np.nan"),
    ],
)
def test_what_the_bounds_leave_open_is_counted(verdict_of, route, device, result, left_open):
    values = f"[[0.5, 1.5, {left_open}]] * 2"
    verdict = verdict_of(result, route, device, values, shape="(4,), 2")
    assert (verdict.status, verdict.unjudged) == ("pass", 4)


@PLACES
@pytest.mark.parametrize("model", ["plain", "sine"])
def test_a_planted_error_of_one_percent_is_caught(
    checker, planted, make_case, route, device, model
):
    sine = make_case(MODEL.format(shape=(64,), result="ops.sin(x)", values=NORMAL))
    case = PLAIN if model == "plain" else sine
    verdict = checker.check(case, planted(route, "one_percent"), device).verdict
    assert [finding.kind for finding in verdict.new] == [Kind.VALUES]


@PLACES
def test_a_run_that_fell_back_passes_nothing(verdict_of, route, device):
    verdict = verdict_of(
        "layers.Lambda(lambda t: tf.reverse_sequence(t, [5, 9], 1))(x)",
        route,
        device,
        shape="(64,), 2",
    )
    assert verdict.status == "skipped" and not verdict.aspects
    assert verdict.why is Why.FELL_BACK and f"{device} took 0 of" in verdict.reason.text


def test_a_model_that_is_taken_in_part_is_judged_with_a_note(verdict_of):
    result = "layers.Lambda(lambda t: tf.reverse_sequence(t, [5, 9], 1))(ops.sin(x))"
    verdict = verdict_of(result, shape="(64,), 2")
    assert verdict.status == "pass"
    assert "gpu took 1 of 2 nodes, and not REVERSE_SEQUENCE" in verdict.notes


def test_a_refusal_is_unsupported(verdict_of):
    verdict = verdict_of("layers.Lambda(lambda t: tf.gather_nd(t, tf.where(t > 0)))(ops.sin(x))")
    assert verdict.why is Why.UNSUPPORTED and not verdict.findings
    assert state(verdict, Kind.VALUES) == "unsupported"


def test_a_dynamic_model_is_judged_at_fixed_sizes_on_every_row(
    checker, make_case, planted, tmp_path
):
    case = make_case(MODEL.format(shape=(None, 4), result="layers.Dense(3)(x)", values=0))
    # Two batches of four rows, and one of a single row.
    np.save(path := tmp_path / "x.npy", np.random.default_rng(0).normal(size=(9, 2**14, 4)))
    case = replace(case, setup=replace(case.setup, inputs=str(path), fitness=True))
    verdict = checker.check(case, ROUTES["litert"], "gpu").verdict
    assert verdict.status == "pass" and verdict.fitness.rows == 12
    assert any(note.endswith("converted at x [4, 16384, 4]") for note in verdict.notes)


def test_without_the_flag_a_software_driver_is_never_used(checker, monkeypatch):
    """Not even where the user's variables name one, and the machine seems to have a GPU."""
    for name in VARIABLES:
        monkeypatch.setenv(name, checker.stack.software_gpu.manifest)
    monkeypatch.setenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
    stack = replace(checker.stack, software_gpu=None, features=frozenset({"linux", "render"}))
    with contextlib.closing(Checker(stack, [], Conditions())) as plain:
        assert plain.discovery.absence("litert", "gpu")
        assert plain.discovery.absence("onnxruntime", "webgpu")


def test_the_report_and_its_script_name_the_driver(checker, fresh_command, monkeypatch, request):
    monkeypatch.setattr("kconform.own_model.request.capacity", lambda each: 1)
    request.addfinalizer(partial(SHARED_WORKERS.reset, SHARED_WORKERS.set(checker.pool.workers)))
    request.addfinalizer(checker.pool.workers.renew)
    case, name = CASES / "witnesses" / "gpu_pass_through.py", checker.stack.software_gpu.name
    code, out, _ = fresh_command("check", case, "--software-gpu", "--route=litert", "--device=gpu")
    assert code == 1 and "reproduce (verified)" in out and "fault in: delegate" in out
    report = Path("reports", "latest")
    assert json.loads((report / "run.json").read_text())["software_gpu"] == name
    for file in (report / "index.html", *report.glob("findings/*/[ri]*")):
        assert f"{name}, a software Vulkan driver" in file.read_text(encoding="utf-8")


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_a_missing_driver_gets_what_to_install(tmp_path, monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(InputError, match="apt-get install chromium libvulkan1"):
        find_driver(tmp_path)
    monkeypatch.setenv(VARIABLES[0], str(manifest := tmp_path / "lvp_icd.x86_64.json"))
    with pytest.raises(InputError, match="which is no file"):
        find_driver(tmp_path)
    manifest.touch()
    monkeypatch.setattr("ctypes.util.find_library", lambda name: None)
    with pytest.raises(InputError, match=r"libvulkan\.so\.1"):
        find_driver(tmp_path)
    monkeypatch.setattr("ctypes.util.find_library", lambda name: name)
    assert find_driver(tmp_path).name == "lavapipe"


def test_a_dtype_that_the_back_end_lacks_is_unsupported(verdict_of, checker):
    verdict = verdict_of('ops.cast(ops.sin(x), "float64")')
    assert verdict.why is Why.UNSUPPORTED and not verdict.findings
    verdict = verdict_of('ops.tanh(ops.cast(x, "float16"))', "onnx", "webgpu")
    has_half = checker.stack.software_gpu.name != "SwiftShader"
    assert verdict.status == "pass" if has_half else verdict.why is Why.UNSUPPORTED


def test_a_missing_kernel_is_the_same_known_issue_beside_a_gpu(checker):
    case = load_case(CASES / "witnesses" / "onnx_float64_kernels.py")
    [finding] = checker.check(case, ROUTES["onnx"], "webgpu").verdict.findings
    assert finding.known == "onnx-float64-kernels"


def test_a_suspect_whose_remedy_is_refused_leaves_the_true_cause_to_be_found(checker, make_case):
    """Copying the output needs the float32 remedy, after which the output is no copy again."""
    model = MODEL.format(shape='(3, 4), dtype="float16"', result="ops.tril(x)", values=MATRICES)
    case = make_case(model.replace("np.float32", "np.float16"))
    verdict = checker.check(case, ROUTES["litert"], "gpu").verdict
    assert [finding.known for finding in verdict.findings] == ["litert-gpu-condition-axes"]


def test_a_witness_shows_its_issue_behind_the_wrong_values_of_another(checker):
    case = load_case(CASES / "witnesses" / "litert_gpu_pad_value_lost.py")
    verdict = checker.check(case, ROUTES["litert_function"], "gpu").verdict
    assert [each.known for each in verdict.findings] == ["litert-function-weights-uninitialised"]
    assert [each.known for each in verdict.behind] == ["litert-gpu-pad-value-lost"]
