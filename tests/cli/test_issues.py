"""`kconform issues`, and the tests that it makes of scripts."""

import json
import subprocess
import sys

import pytest

from kconform.checking.explain.as_test import as_test
from kconform.checking.known.files import load_known_issues
from kconform.checking.known.priorities import counts
from kconform.core.paths import ROOT

SCRIPT = '''"""Exits 1 while the fault is there."""

def build():
    return 2

if __name__ == "__main__":
    expected, actual = 2, build()
    raise SystemExit(int({}))
'''


def test_silent_faults_come_first_and_then_those_that_most_models_meet(fresh_command):
    listed = json.loads(fresh_command("issues", "--package=tf2onnx", "--json")[1])["issues"]
    order = [(not each["silent"], -each["ordinary_models"]) for each in listed]
    assert order == sorted(order) and order[0] < (False, 0) and order[-1][0]
    assert {each["package"] for each in listed} == {"tf2onnx"}
    assert "onnx-keras2-nested-outputs-prefixed" in {each["id"] for each in listed}


def test_the_list_has_each_ones_words_and_leaves_the_ended_ones_to_all(fresh_command):
    issue = next(each for each in load_known_issues() if each.upstream and not each.has_ended)
    code, out, _ = fresh_command("issues")
    assert code == 0 and all(w in out for w in (issue.summary, issue.ranges, issue.upstream))
    assert "onnx-resizearea" not in out and "onnx-resizearea" in fresh_command("issues", "--all")[1]


def test_the_counts_are_of_known_issues():
    assert counts().met.keys() <= {issue.id for issue in load_known_issues()}


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["onnx-exact-glu"], "the nearest are onnx-exact-gelu"),
        (["onnx-resizearea"], "is a fault of tf2onnx >=1.11,<1.12"),
        (["onnx-exact-gelu", "--package=openvino"], "is a fault of tf2onnx, not of openvino"),
    ],
)
def test_an_issue_that_cannot_be_written_is_refused(fresh_command, tmp_path, args, words):
    code, _, err = fresh_command("issues", *args)
    assert code == 2 and words in err and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("wrong", "fails"),
    [
        ("actual != expected", False),
        ("actual != expected + 1", True),
        ("not actual", False),
        ("not actual > expected", True),
        ("actual < expected or not actual", False),
        ("actual < expected or not 0", True),
    ],
)
def test_a_test_fails_where_its_script_exits_1(wrong, fails):
    names = {}
    exec(as_test(SCRIPT.format(wrong), "a-fault"), names)
    if fails:
        with pytest.raises(AssertionError):
            names["test_a_fault"]()
    else:
        assert names["test_a_fault"]() is None


def test_every_published_script_becomes_a_test(tmp_path):
    scripts = (ROOT / "reports" / "faults").glob("*.py")
    for path in (script for script in scripts if not script.name.startswith("tff")):
        test = as_test(path.read_text(), path.stem)
        assert test.count("SystemExit") == 0 and ("assert " in test or "no error" in test), path
        (tmp_path / path.name).write_text(test)
    undefined = [sys.executable, "-m", "ruff", "check", "--isolated", "--select=F821", tmp_path]
    assert subprocess.run(undefined).returncode == 0
