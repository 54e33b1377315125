"""`kconform.check` and the `assert_conforms` fixture, from a project that is not this one."""

import re
import subprocess
import sys

import numpy as np
import pytest

import kconform
from kconform.core.paths import CASES

USERS_TESTS = """
import keras
import numpy as np

FACTOR = 3

class Scale(keras.layers.Layer):
    def call(self, x):
        return x * FACTOR

def test_conforms(assert_conforms):
    x = keras.Input((4,), name="x")
    model = keras.Model(x, {"y": Scale()(keras.layers.Dense(2)(x))})
    assert_conforms(model, inputs=np.ones((2, 4)), routes=["onnx"])

def test_does_not(assert_conforms):
    x = keras.Input((4,), name="x")
    assert_conforms(keras.Model(x, keras.layers.Dense(2, name="y")(x)), routes="saved_model")
"""


def run_pytest(folder, source, *args):
    (folder / "test_theirs.py").write_text(source)
    command = [sys.executable, "-m", "pytest", *args]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def test_the_fixture_checks_a_live_model_in_one_line(their_pytest, tmp_path):
    out = their_pytest(USERS_TESTS)
    assert "1 failed, 1 passed" in out, out
    assert "outputs ['y'] are renamed ['output_0']" in out
    assert not (tmp_path / "reports").exists()


def test_the_plugin_changes_nothing_where_it_is_not_used(tmp_path):
    source = """import sys
def test_nothing(request):
    ours = {name for name in sys.modules if name.startswith("kconform")}
    assert ours == {"kconform", "kconform.core", "kconform.core.errors", "kconform.testing"}
    assert not hasattr(request.config.option, "route")
"""
    assert "1 passed in" in run_pytest(tmp_path, source)


def test_a_report_says_what_was_found(command):
    case, inputs = CASES / "int_floordiv_negative.py", {"a": [[-1] * 4], "b": [[2] * 4]}
    report = kconform.check(case, routes=["onnx", "concrete"], inputs=inputs)
    assert not report
    assert report.statuses == {"onnx/cpu": "fail", "concrete/cpu": "pass"}
    [finding] = report.findings
    assert (finding.route, finding.kind, finding.known) == (
        "onnx",
        "values",
        "onnx-floor-divide-truncates",
    )
    assert "expected -1, got 0" in str(report)
    positive = {name: np.abs(value) for name, value in inputs.items()}
    ranges = {"a": (0, 2**31), "b": (1, 99)}
    assert kconform.check(case, routes=["onnx"], inputs=positive).findings[0].searched
    assert kconform.check(case, routes=["onnx"], inputs=positive, ranges=ranges)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (42, {}, "expected a Keras model or a path, not int"),
        ("absent.keras", {}, "cannot read absent.keras"),
        (CASES / "gelu_exact.py", {"ignore": ["nmes"]}, "unknown kind 'nmes'"),
    ],
)
def test_bad_input_raises(model, options, message):
    with pytest.raises(kconform.InputError, match=message):
        kconform.check(model, **options)


WARM_TESTS = """
import os
import pathlib

import keras
import pytest

CASE = '''
import os, pathlib
import keras
import factor

def build():
    pathlib.Path("seen").write_text(f"{os.getpid()} {factor.VALUE} {keras.config.floatx()}")
    x = keras.Input((2,), name="x")
    return keras.Model(x, {"y": x * factor.VALUE})
'''

def test_a_worker_is_kept_and_remembers_nothing(assert_conforms, tmp_path, monkeypatch):
    def check(folder, value, more=""):
        (tmp_path / folder).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / folder)
        pathlib.Path("case.py").write_text(CASE + more)
        pathlib.Path("factor.py").write_text(f"VALUE = {value}")
        assert_conforms("case.py", routes="concrete")
        return pathlib.Path("seen").read_text().split()

    pid, *first = check("a", 2)
    assert first == ["2", "float32"]
    assert check("a", 30) == [pid, "30", "float32"]
    assert check("b", 4) == [pid, "4", "float32"]
    check("b", 4, "keras.config.set_floatx('float64')")
    other, *last = check("b", 4)
    assert other != pid and last == ["4", "float32"]
    monkeypatch.setenv("SOMETHING", "new")
    assert check("b", 4)[0] != other
"""


def test_the_fixture_keeps_its_workers_but_not_their_models(their_pytest):
    assert "1 passed" in (out := their_pytest(WARM_TESTS)), out


def test_a_fault_of_other_versions_is_mentioned(command, write_case):
    case = write_case("""
        def build():
            x = keras.Input((2, 3), name="x")
            return keras.Model(x, {"y": layers.Activation("softsign")(x)})
    """)
    code, out, _ = command("check", case, "--route=litert", "--route=onnx", "--device=cpu")
    assert code == 0, out
    [places] = re.findall(r"(?m)^(.*)\n  it has the ops of litert-softsign, which is recorded", out)
    assert places == "litert/cpu" and "tensorflow >=2.9,<2.20 and is absent from tensorflow" in out
