"""The commands behind the nightly workflow, over several nights."""

import json
import os
import runpy
import shutil
import subprocess
import sys

import pytest

from kconform.core.paths import ROOT
from kconform.report.replay import read_failures, write_failures
from made_reports import VERSIONS, check, drawn, failure, read_lines, write_report, wrong
from scripts.publish import tox_environments

GITHUB = ROOT / ".github"
FOUND = drawn(1, wrong(), cause="sin-values")
GREEN = {"latest-1": [check("a")], "latest-2": [check("b")], "tff-1": [check("a")]}


def plan(*args):
    command = [sys.executable, GITHUB / "plan.py", *args]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_plan_has_every_tox_environment_and_one_fresh_seed():
    first, second = (json.loads(plan("--seed=", "--gpu-runner=").stdout) for _ in range(2))
    assert {job["env"] for job in first["jobs"]} == set(tox_environments())
    assert all(f"--seed={first['seed']} " in job["args"] for job in first["jobs"])
    assert first["seed"] != second["seed"]
    [job] = json.loads(plan("--gpu-runner=big", "--stacks=gpu").stdout)["jobs"]
    assert (job["runner"], job["env"]) == ("big", "tfcuda")
    bad = ("--stacks=gpu", "--seed=1 -x", "--budget=0", "--budget=331")
    assert {plan(each).returncode for each in bad} == {2}


def test_a_job_gives_tox_its_shard_and_its_baseline_and_records_the_exit_code(tmp_path):
    tox = tmp_path / "tox"
    tox.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\nexit 3\n')
    tox.chmod(0o755)
    folder = tmp_path.resolve() / "a night"
    baseline = write_report(folder / "baseline" / "tf29", [check("a")])
    (folder / "plan.json").write_text(plan("--seed=7").stdout)
    env = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    first, unknown = (
        subprocess.run([GITHUB / "job.sh", folder, name], env=env, capture_output=True, text=True)
        for name in ("tf29-2", "tf29-3")
    )
    args = first.stdout.splitlines()
    assert (first.returncode, args[:3]) == (0, ["-e", "tf29", "--"])
    assert {"--shard=2/2", "--seed=7", f"--replay={baseline}"} <= set(args)
    assert (folder / "jobs" / "tf29-2" / "exit-code").read_text() == "3\n"
    assert (unknown.returncode, "no such job" in unknown.stderr) == (1, True)


@pytest.fixture
def night(tmp_path, capsys, monkeypatch):
    """Runs one night on the last one's baseline. Gives the exit code and what was printed."""
    conclude = runpy.run_path(str(GITHUB / "conclude.py"))["conclude"]
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    (tmp_path / "plan.json").write_text(plan("--stacks=latest tff").stdout)

    def night(jobs, **runs):
        for name in ("jobs", "baseline", "report"):
            shutil.rmtree(tmp_path / name, ignore_errors=True)
        if (tmp_path / "next").exists():
            (tmp_path / "next").rename(tmp_path / "baseline")
        for name, results in jobs.items():
            stack, shard = name.split("-")
            run = {"stack": stack, "shard": [int(shard), 1 + (stack == "latest")]}
            run |= runs.get(name.replace("-", "_"), {})
            failed = [result for result in results if result.verdict.new]
            code = run.pop("code", int(bool(failed)))
            folder = write_report(tmp_path / "jobs" / name, results, **run)
            write_failures(folder, map(failure, failed))
            (folder / "exit-code").write_text(f"{code}\n")
        return conclude(tmp_path), capsys.readouterr().out

    return night


def test_a_finding_is_red_on_its_first_night_only(night, tmp_path):
    jobs = GREEN | {"latest-2": [check("b"), FOUND]}
    code, out = night(jobs)
    assert (code, "no earlier run of this stack" in out) == (1, True)
    assert len(read_lines(tmp_path / "report")) == 4
    assert json.loads((tmp_path / "report" / "diff.json").read_text())["regressions"] == 1
    assert "sin-values" in (tmp_path / "summary.md").read_text()
    assert read_failures([tmp_path / "next" / "latest"]) == [failure(FOUND)]
    assert night(jobs)[0] == 0
    assert night(jobs | {"tff-1": [check("a", wrong(known="k"))]})[0] == 1


def test_a_night_that_ran_out_of_time_is_green_with_a_warning_and_hides_nothing_for_good(night):
    assert night(GREEN | {"tff-1": [check("a"), check("late")]})[0] == 0
    code, out = night(GREEN, tff_1={"stopped": "budget"})
    assert (code, out.splitlines()[-1][:11]) == (0, "::warning::")
    assert night(GREEN | {"tff-1": [check("a"), check("late", wrong(known="k"))]})[0] == 1


@pytest.mark.parametrize(
    ("jobs", "run", "words"),
    [
        ({"latest-2": [check("b")], "tff-1": [check("a")]}, {}, "latest-1 produced no report"),
        ({}, {}, "tff-1 produced no report"),
        (GREEN, {"complete": False}, "latest-1 was cut short"),
        (GREEN, {"versions": VERSIONS | {"keras": "4"}}, "differ in keras"),
    ],
)
def test_a_broken_job_is_red_and_costs_the_next_night_nothing(night, jobs, run, words):
    night(GREEN | {"latest-1": [check("a"), check("c"), FOUND]})
    code, out = night(jobs, latest_1=run)
    assert (code, words in out) == (1, True)
    code, out = night(GREEN | {"latest-1": [check("a"), check("c", wrong(known="k")), FOUND]})
    assert (code, out.splitlines()[-1]) == (1, "::error::1 regression (1 broken)")


def test_a_broken_nights_failures_are_handed_on(night, tmp_path):
    night(GREEN)
    night({"latest-2": [check("b"), FOUND]})
    assert read_failures([tmp_path / "next" / "latest"]) == [failure(FOUND)]


def test_an_error_that_is_no_finding_is_red(night):
    code, out = night(GREEN, tff_1={"code": 1})
    assert (code, "tff-1 exited 1, and no finding accounts for that" in out) == (1, True)
