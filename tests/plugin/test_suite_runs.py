"""The suite as a whole, run as a user would run it."""

import json
import os
import re
import subprocess
import sys

import pytest

from kconform.core.paths import CASES

PINNED = "suites/test_pinned.py"
STALE = f"""
format = 1
[[issue]]
id = "long-gone"
summary = "A fault that the witness does not show."
routes = ["concrete"]
versions = {{ tensorflow = ">=2" }}
kind = "values"
stage = "compare"
op = "ops.add"
witness = "{CASES / "dict_outputs_unsorted.py"}"
"""


def test_a_planted_fault_turns_the_suite_red_and_is_shrunk(run_suite):
    run = run_suite(
        *("-p", "plant", "-n1", "suites/test_regularizers.py::test_penalties", "--route=concrete"),
        env={"PLANT": "concrete:tenth_of_a_percent"},
    )
    assert run.code == 1
    assert "concrete/cpu: values at compare: y0[" in run.output
    assert re.search(r"new,\s+silently\nroute +wrong\nconcrete +[12]\n", run.output)
    assert run.results[-1]["ops"] == ["layers.Dense"]
    assert "A script was tried and dropped, since it exits with status 0" in run.output
    source = re.search(r"case: (\S+)", run.output)[1]
    assert (run.report / source).read_text().count("layers.Dense(") == 1


def test_each_failure_of_one_cause_shows_its_own_smallest_model(run_suite):
    tests = "layers.Softmax and (plain_use or boundaries)"
    args = "-pplant", "-k", tests, "--profile=full", "--route=concrete"
    run = run_suite(*args, env={"PLANT": "concrete:no_softmax", "CI": "true"})
    plain, swept = re.findall(r"(?s)    def build\(\):.*?return keras.Model.*?\n", run.output)
    assert plain.count("Softmax(") == swept.count("Softmax(") == 1
    assert "batch_shape" in plain and plain != swept
    assert run.output.count("the same cause was explained for operators_") == 1


def test_log_noise_shows_only_beside_a_failure(run_suite):
    args = ("-k", "test_pinned_case and unsorted", "--route=saved_model", "--no-repro")
    green = run_suite(*args)
    red = run_suite("-p", "plant", *args, env={"PLANT": "saved_model:swapped"})
    assert (green.code, red.code) == (0, 1)
    assert "Saved artifact" not in green.output
    assert "Saved artifact" in red.output.split("Captured worker log")[1]
    run = json.loads((green.report / "run.json").read_text())
    assert (run["seed"], run["exit_code"], run["selection"]) == (1, 0, [*args[:3]])
    assert "<title>? partial run: no new finding" in (green.report / "index.html").read_text()


def test_a_run_that_judged_nothing_is_not_green(forked_suite):
    run = forked_suite(PINNED, "-k", "test_pinned_case and loop_on_input", "--route=litert")
    assert run.code != 0
    assert "nothing was judged" in run.output
    assert {result["status"] for result in run.results} == {"skipped"}


def test_a_witness_that_passes_is_fixed(run_suite, tmp_path):
    (tmp_path / "stale.toml").write_text(STALE)
    args = (PINNED, "-k", "long-gone", f"--known={tmp_path / 'stale.toml'}")
    lenient, strict = run_suite(*args), run_suite(*args, "--strict-known")
    assert (lenient.code, strict.code) == (0, 1)
    assert "fixed: long-gone on concrete" in lenient.output
    assert "<title>✗ partial run: 1 test error" in (strict.report / "index.html").read_text()


def test_a_bad_option_is_a_usage_error(forked_suite):
    run = forked_suite("--route=tflite")
    assert run.code == 4
    assert "unknown route 'tflite'" in run.output
    assert "Traceback" not in run.output


@pytest.mark.parametrize("part", [[], ["suites/test_pinned.py::test_pinned_case"]])
def test_kconform_run_finds_the_suite_from_an_empty_folder(tmp_path, part):
    args = ["-n", "1", "-k", "loop_on_input", "--route=litert", "--report-dir", "my report", *part]
    clean = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    command = [sys.executable, "-m", "kconform", "run", *args]
    subprocess.run(command, cwd=tmp_path, env=clean, capture_output=True)
    assert "founding_loop_on_input" in (tmp_path / "my report" / "results.jsonl").read_text()
    run = json.loads((tmp_path / "my report" / "run.json").read_text())
    assert run["selection"] == [*part, *args[2:5]]
