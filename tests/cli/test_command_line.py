"""`kconform check`: its exit codes, its report, and its answers to bad input."""

import json
import subprocess
import sys

import pytest

from kconform.checking.checker import Checker
from kconform.core.case import load_case
from kconform.core.paths import CASES
from kconform.report.reading import read_report

GOOD = CASES / "dict_outputs_unsorted.py"


@pytest.fixture
def check(command):
    return lambda *args: command("check", *args, "--no-repro")


def test_a_known_finding_still_exits_1_and_is_reported(check, tmp_path):
    code, out, err = check(CASES / "int_floordiv_negative.py", "--route=onnx", "--route=concrete")
    assert code == 1
    assert "y[0,0]: expected -4, got -3" in out
    assert "known issue onnx-floor-divide-truncates" in out
    assert err.splitlines()[:2] == ["[1/2] onnx/cpu: fail: values", "[2/2] concrete/cpu: pass"]
    report = tmp_path / "reports" / "latest"
    onnx, concrete = map(json.loads, (report / "results.jsonl").read_text().splitlines())
    assert concrete["status"] == "pass"
    assert [onnx[key] for key in ("case", "ops", "route", "device", "status")] == [
        *("int_floordiv_negative", ["ops.floor_divide"], "onnx", "cpu", "fail")
    ]
    assert onnx["findings"][0] == {
        "kind": "values",
        "stage": "compare",
        "detail": "y[0,0]: expected -4, got -3 (must be exact; 3 of 4 elements wrong)",
        "known": "onnx-floor-divide-truncates",
        "output": "y",
        "index": [0, 0],
        "expected": "-4",
        "actual": "-3",
        "layers": ["floor_divide (ops.floor_divide)"],
    }
    run = json.loads((report / "run.json").read_text())
    assert (run["format"], run["complete"]) == (1, True)
    assert {"tensorflow", "tf2onnx"} <= set(run["versions"])


def test_each_result_is_on_disk_before_the_next_check_starts(check, tmp_path, monkeypatch):
    real, seen = Checker.searched, []

    def spying(self, case, route, device):
        if route.name == "saved_model":
            seen.append(read_report(tmp_path / "reports" / "latest"))
        return real(self, case, route, device)

    monkeypatch.setattr(Checker, "searched", spying)
    assert check(GOOD, "--route=concrete", "--route=saved_model")[0] == 0
    assert ([each.route for each in seen[0].results], seen[0].run["complete"]) == (
        ["concrete"],
        False,
    )


def test_a_bad_model_leaves_the_earlier_report(check, write_case, tmp_path):
    check(GOOD, "--route=concrete")
    broken = write_case("def build(): raise ValueError")
    assert check(broken, "--route=tff", "--route=concrete")[0] == 2
    assert [each.case for each in read_report(tmp_path / "reports" / "latest").results] == [
        GOOD.stem
    ]


def test_an_ignored_kind_leaves_the_others_judged(check):
    assert check(CASES / "named_list_outputs.py", "--route=concrete", "--ignore=names")[0] == 0


def test_nothing_judged_exits_2(check):
    code, out, err = check(CASES / "founding_loop_on_input.py", "--route=litert")
    assert code == 2
    assert "skipped" in out
    assert "nothing could be judged" in err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"import os", "does not define build()"),
        (b"def build(:\n", "line 1: not valid Python"),
        (b'x = "\xe9"', "not UTF-8 text"),
        (b"KERAS = 4\ndef build(): ...", "line 1: KERAS must be 2 or 3"),
        (b"GRAPH_MODE = True\ndef build(): ...", "set KERAS = 2"),
    ],
)
def test_a_bad_case_file_gets_one_line(check, tmp_path, content, message):
    (tmp_path / "case.py").write_bytes(content)
    code, out, err = check("case.py")
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["absent.py"], "cannot read absent.py"),
        (["."], "is a folder"),
        ([GOOD, "--route=tflite"], "unknown route 'tflite'; choose from concrete"),
        ([GOOD, "--device=tpu"], "unknown device 'tpu'"),
        ([GOOD, "--python=absent"], "no such program"),
        ([GOOD, "--python=true"], "not a working Python"),
        ([GOOD, "--known=absent.toml"], "cannot read absent.toml"),
        ([GOOD, f"--report-dir={GOOD}/x"], "is not a folder"),
    ],
)
def test_a_bad_argument_gets_one_line(check, args, message):
    code, _, err = check(*args)
    assert (code, err.count("\n")) == (2, 1)
    assert message in err


def test_files_that_are_no_report_are_never_overwritten(check, tmp_path):
    (tmp_path / "findings").mkdir()
    code, _, err = check(GOOD, "--report-dir=.")
    assert code == 2
    assert "would be overwritten" in err
    assert (tmp_path / "findings").is_dir()


def test_a_case_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "größe 1.PY"
    path.write_bytes(GOOD.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_case(path).source == load_case(GOOD).source


def test_only_workers_import_a_toolchain():
    script = """
import pkgutil, sys, fixtures, kconform
from fnmatch import fnmatch
for package in (kconform, fixtures):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        heavy = module.name.startswith(("kconform.toolchains.", "kconform.remedies."))
        heavy = heavy or fnmatch(module.name, "kconform.backends.*.*")
        heavy = heavy and not module.ispkg
        if not (heavy or module.name.startswith(("kconform.worker", "kconform.__m"))):
            __import__(module.name)
assert "kconform.generation.mixed" in sys.modules
toolchains = {"tensorflow", "keras", "onnxruntime", "openvino", "coremltools", "jax", "torch"}
print(sorted(toolchains & set(sys.modules)))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=CASES.parents[1], capture_output=True, text=True
    )
    assert done.stdout == "[]\n", done.stderr
