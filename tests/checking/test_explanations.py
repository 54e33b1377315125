"""A finding becomes a small model, a part at fault, and a script that shows it by itself."""

import ast
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from fixtures import sweep
from fixtures.operators import CATALOGUE
from kconform.checking.explain.explainer import Explainer, Policy
from kconform.checking.explain.explanation import Reproduction
from kconform.checking.explain.fault import Fault
from kconform.checking.explain.script import script
from kconform.checking.explain.verification import ScriptRun, verify
from kconform.core.case import Case, load_case
from kconform.core.finding import Kind, Part
from kconform.core.paths import CASES
from kconform.core.reply import Reply
from kconform.core.stack import Stack
from kconform.generation.graph_case import as_case
from kconform.report.issue_text import issue_text
from kconform.routes import ROUTES
from made_reports import raised

TEN = """
def build():
    x = keras.Input((4,), name="x")
    a = layers.Dense(4, "tanh")(x)
    b = layers.LayerNormalization()(a * 1.5)
    c = layers.Dense(4)(ops.cos(b))
    d = layers.Add()([ops.sin(c), a])
    return keras.Model(x, {"y": layers.Dense(2)(layers.Softmax()(d))})
"""


@pytest.fixture
def explain(real_checker, warm_scripts):
    explainer = Explainer(real_checker, Policy())

    def explain(case, route, device=None, known=real_checker.issues):
        route = ROUTES[route] if isinstance(route, str) else route
        result = real_checker.check(case, route, device)
        result = explainer.explained(result, route, known)
        pairs = zip(result.verdict.findings, result.causes, strict=True)
        return explainer[next(c for finding, c in pairs if c and finding.kind is not Kind.NAMES)]

    return explain


@pytest.fixture
def unverified(monkeypatch):
    """A planted fault is in no script, so there is no use in starting one."""
    monkeypatch.setattr("kconform.checking.explain.explainer.verify", lambda *args: ScriptRun(None))


def imports(script):
    nodes = [n for n in ast.walk(ast.parse(script)) if isinstance(n, (ast.Import, ast.ImportFrom))]
    return {(getattr(n, "module", None) or n.names[0].name).split(".")[0] for n in nodes}


@pytest.mark.parametrize(
    ("name", "route", "part", "package"),
    [
        ("int_floordiv_negative", "onnx", Part.CONVERTER, "tf2onnx"),
        pytest.param(
            *("slice_end_zero_alone", "litert", Part.DELEGATE, "ai-edge-litert"),
            marks=pytest.mark.new_interpreter,
        ),
        ("augment_active_in_export", "saved_model", Part.EXPORT, "keras"),
        ("witnesses/brightness_left_on", "onnx_export", Part.EXPORT, "keras"),
    ],
)
def test_the_part_at_fault_and_a_short_verified_script(explain, name, route, part, package):
    found = explain(load_case(CASES / f"{name}.py"), route)
    assert (found.blame.part, found.blame.package) == (part, package)
    assert found.reproduction is Reproduction.VERIFIED, found.remarks
    assert found.output.startswith("expected")
    assert len(found.script.splitlines()) < 40
    toolchains = {"keras", "tensorflow", "tf2onnx", "onnxruntime", "ai_edge_litert"}
    assert imports(found.script) <= {"os", "pathlib", "tempfile", "numpy", *toolchains}


@pytest.mark.parametrize(
    ("name", "route", "part"),
    [
        ("sigmoid_log_tail", "onnx", Part.RUNTIME),
        ("gelu_exact", "coreml", Part.CONVERTER),
        ("witnesses/litert_scatter_keeps_nan", "litert", Part.UNDETERMINED),
    ],
)
def test_other_parts(explain, unverified, name, route, part):
    assert explain(load_case(CASES / f"{name}.py"), route).blame.part is part


@pytest.mark.parametrize(("keras", "switches"), [("3.16.0", True), ("2.15.0", False)])
def test_a_script_switches_to_tf_keras_only_where_keras_is_not_keras_2(keras, switches):
    [finding] = raised("KeyError: 'a' [in run]").findings
    case, stack = Case("case", "def build():\n    pass\n", keras=2), Stack("", {"keras": keras})
    text = script(case, ROUTES["onnx"], "cpu", Reply(), finding, 60, stack)
    assert ("TF_USE_LEGACY_KERAS" in text) == switches


def test_a_second_opinion_that_the_stack_lacks_blames_nobody(explain, unverified, planted):
    found = explain(load_case(CASES / "int_floordiv_negative.py"), planted("onnx", "old_onnx"))
    assert found.blame.part is Part.UNDETERMINED
    assert "no answer on onnx's reference evaluator" in found.blame.why


def test_a_script_needs_no_kconform_is_a_case_and_passes_once_fixed(
    explain, unverified, real_checker, tmp_path
):
    script = explain(load_case(CASES / "slice_end_zero_alone.py"), "litert").script
    (tmp_path / "repro.py").write_text(script)
    verdict = real_checker.check(load_case(tmp_path / "repro.py"), ROUTES["litert"]).verdict
    assert [finding.kind for finding in verdict.findings] == [Kind.SHAPE]
    # Without the delegate at fault, it is as if the fault were fixed.
    plain = "Interpreter(None, flatbuffer, None, None, OpResolverType.BUILTIN_REF)"
    script = script.replace("import Interpreter", "import Interpreter, OpResolverType")
    (tmp_path / "repro.py").write_text(
        script.replace("Interpreter(model_content=flatbuffer)", plain)
    )
    (tmp_path / "kconform.py").write_text("raise ImportError")
    done = subprocess.run(
        [sys.executable, "repro.py"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "actual   (1, 0)"), done.stderr


@pytest.mark.parametrize(
    ("fault", "ops"),
    [
        ("sine_off", ["ops.sin"]),
        ("no_softmax", ["layers.Softmax"]),
        ("bad_fusion", ["ops.cos", "layers.Dense"]),
    ],
)
def test_ten_operators_shrink_to_those_at_fault(
    explain, unverified, make_case, planted, fault, ops
):
    found = explain(make_case(TEN), planted("concrete", fault))
    assert list(found.ops) == ops
    assert len(found.source.splitlines()) < 20
    if fault == "sine_off":
        assert found.first_layer == "sin (ops.sin)"
        assert [layer.share > 1 for layer in found.layers][:6] == [False] * 5 + [True]
    if fault == "bad_fusion":
        assert "needs a fusion" in found.remarks[0] and found.first_layer is None


def test_one_fault_in_two_models_and_routes_is_one_finding(explain, unverified, make_case, planted):
    other = "def build():\n    x = keras.Input((2,))\n    return keras.Model(x, ops.sin(x + 1))"
    first = explain(make_case(TEN), planted("onnx", "sine_off"))
    assert explain(make_case(other), planted("onnx_export", "sine_off")) is first


@pytest.mark.parametrize(
    ("script", "kind", "problem"),
    [
        ("print('expected 1\\nactual   2'); exit(1)", Kind.VALUES, None),
        ("print('expected', '1' * 9000, '\\nactual   2'); exit(1)", Kind.VALUES, None),
        ("print('expected 1\\nactual   1')", Kind.VALUES, "it exits with status 0"),
        ("import absent", Kind.VALUES, "it fails before it compares"),
        ("raise KeyError('lost its body')", Kind.ERROR, None),
        ("import absent", Kind.ERROR, "it raises another error"),
    ],
)
def test_a_script_is_verified_only_if_it_fails_for_its_own_reason(script, kind, problem):
    finding = replace(raised("KeyError: 'lost its body' [in run]").findings[0], kind=kind)
    assert verify(script, finding, sys.executable, 60)[0] == problem


def test_the_issue_has_its_trackers_fields_and_says_when_it_could_not_be_verified(
    explain, monkeypatch, real_checker
):
    gap = ScriptRun("it needs macOS", untestable=True)
    monkeypatch.setattr("kconform.checking.explain.explainer.verify", lambda *args: gap)
    found = explain(load_case(CASES / "sigmoid_log_tail.py"), "onnx")
    run = {"versions": real_checker.stack.versions, "platform": "Linux-x86_64", "known_issues": {}}
    text = issue_text(found, run)
    assert found.reproduction is Reproduction.NOT_REPRODUCED
    assert "could not be verified here: it needs macOS" in text
    assert "microsoft/onnxruntime" in text
    assert "### Architecture\n\nx86_64" in text
    assert f"- onnxruntime {run['versions']['onnxruntime']}" in text
    assert found.script in text


def test_a_finding_in_a_sweep_leaves_out_the_neighbour_that_has_another_fault(explain, planted):
    division = sweep.plain_use(CATALOGUE["ops.floor_divide"])
    samples = [replace(division, dtype="int32"), sweep.plain_use(CATALOGUE["ops.reciprocal"])]
    [graph] = sweep.side_by_side(samples)
    explanation = explain(as_case(graph), planted("onnx", "reciprocal_does_nothing"), known=())
    assert explanation.ops == ("ops.reciprocal",) and "floor_divide" not in explanation.source


def test_each_op_that_xla_lacks_is_a_cause_of_its_own():
    lacks = "InvalidArgumentError: Detected unsupported ops on XLA_CPU_JIT: {} (No registered"
    first, second = (raised(lacks.format(op)).findings[0] for op in ("Dilation2D", "ResizeV2"))
    assert Fault.of(first) != Fault.of(second)
