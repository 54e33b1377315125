"""`kconform.check` and the `assert_conforms` fixture, from a project that is not this one."""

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
