"""`kconform night conclude`, over several nights."""

import json
import shutil

import pytest

from kconform.report.replay import read_failures
from made_reports import (
    SKIPPED,
    VERSIONS,
    check,
    drawn,
    edit_run,
    failure,
    misnamed,
    own_error,
    read_lines,
    unsure,
    wrong,
)

FOUND = drawn(1, wrong(), cause="sin-values")
GREEN = {"latest-1": [check("a")], "latest-2": [check("b")], "tff-1": [check("a")]}
KNOWN = wrong(known="k")


def test_a_finding_is_red_on_its_first_night_only(night, tmp_path):
    jobs = GREEN | {"latest-2": [check("b"), FOUND]}
    code, out = night(jobs)
    assert (code, "no earlier run of this stack" in out) == (1, True)
    assert len(read_lines(night.folder / "report")) == 4
    assert json.loads((night.folder / "report" / "diff.json").read_text())["regressions"] == 1
    assert "sin-values" in (tmp_path / "summary.md").read_text()
    assert read_failures([night.folder / "next" / "latest"]) == [failure(FOUND)]
    assert night(jobs)[0] == 0
    assert night(jobs | {"tff-1": [check("a", KNOWN)]})[0] == 1


def test_a_night_that_ran_out_of_time_is_green_with_a_warning_and_hides_nothing(night, monkeypatch):
    assert night(GREEN | {"tff-1": [check("a"), check("late")]})[0] == 0
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    code, out = night(GREEN, tff_1={"stopped": "budget"})
    assert (code, "\n::warning::" in out) == (0, True)
    assert night(GREEN | {"tff-1": [check("a"), check("late", KNOWN)]})[0] == 1


@pytest.mark.parametrize(
    ("jobs", "run", "words"),
    [
        ({"latest-2": [check("b")], "tff-1": [check("a")]}, {}, "latest-1 produced no report"),
        ({}, {}, "tff-1 produced no report"),
        (GREEN, {"complete": False}, "latest-1 was cut short"),
        (GREEN, {"versions": VERSIONS | {"keras": "4"}}, "differ in keras"),
        (GREEN, {"seed": -1}, "latest-1 holds another night's report"),
        (GREEN, {"stack": "tff"}, "latest-1 holds a report of the stack tff"),
        (GREEN, {"shard": [2, 2]}, "latest-1 holds shard 2/2, and was to run 1/2"),
    ],
)
def test_a_broken_job_is_red_and_costs_the_next_night_nothing(night, jobs, run, words):
    night(GREEN | {"latest-1": [check("a"), check("c"), FOUND]})
    code, out = night(jobs, latest_1=run)
    assert (code, words in out) == (1, True)
    code, out = night(GREEN | {"latest-1": [check("a"), check("c", KNOWN), FOUND]})
    assert (code, "error: 1 regression (1 broken)\n" in out) == (1, True)


@pytest.mark.parametrize(
    ("source", "target", "words"),
    [
        ("latest-1", "latest-2", "latest-2 holds shard 1/2, as latest-1 does"),
        ("../last jobs/tff-1", "tff-1", "tff-1 holds a report from before tonight"),
    ],
)
def test_a_copied_report_is_red_even_with_a_fixed_seed(night, source, target, words):
    def copy(jobs):
        shutil.copytree(jobs / source, jobs / target, dirs_exist_ok=True)

    assert [night(GREEN, plan=["--seed=5"])[0] for _ in range(2)] == [0, 0]
    code, out = night(GREEN, then=copy, plan=["--seed=5"])
    assert (code, words in out) == (1, True)


def test_a_broken_nights_failures_are_handed_on(night):
    night(GREEN)
    night({"latest-2": [check("b"), FOUND]})
    assert read_failures([night.folder / "next" / "latest"]) == [failure(FOUND)]


def test_an_exit_code_that_no_finding_accounts_for_is_red(night):
    code, out = night(GREEN, tff_1={"code": 1})
    assert (code, "tff-1 exited 1, and no finding accounts for that" in out) == (1, True)


def test_an_error_beside_a_standing_finding_is_red_on_every_night(night):
    standing = GREEN | {"tff-1": [check("a"), FOUND]}
    assert [night(standing)[0] for _ in range(2)] == [1, 0]
    for _ in range(2):
        code, out = night(GREEN | {"tff-1": [check("a"), FOUND, own_error("ImportError: no")]})
        assert code == 1 and "tff-1 has 1 test that ended in an error, such as" in out
    assert night(standing)[0] == 0


@pytest.mark.parametrize("lost", [None, unsure(), unsure(misnamed("z")), SKIPPED])
@pytest.mark.parametrize("run", [{}, {"stopped": "budget"}])
def test_lost_coverage_is_red_until_it_returns_and_hides_no_regression(night, lost, run):
    def with_litert(verdict):
        there = [check("a", verdict, "litert")] if verdict else []
        return GREEN | {"tff-1": [check("a"), *there]}

    assert night(with_litert(misnamed("z")))[0] == 0
    for _ in range(2):
        code, out = night(with_litert(lost), tff_1=run)
        assert code == 1 and "tff no longer judges 1 check on litert/cpu: a" in out
    assert night(with_litert(misnamed("z")))[0] == 0
    night(with_litert(lost))
    assert night(with_litert(KNOWN))[0] == 1


def test_an_accepted_loss_is_green_until_it_returns_wrong_or_is_lost_again(night):
    whole = GREEN | {"tff-1": [check("a"), check("c")], "latest-1": [check("a"), check("d")]}
    night(whole)
    assert "kconform night accept" in night(GREEN)[1]
    code, out = night.accept("tff")
    assert code == 1 and "accepted: tff no longer" in out and "error: latest no longer" in out
    assert night.accept()[0] == 0 and night(GREEN)[0] == 0
    assert night(GREEN | {"tff-1": [check("a"), check("c", KNOWN)]})[0] == 1
    assert night(GREEN | {"latest-1": [check("a"), check("d")], "tff-1": whole["tff-1"]})[0] == 0
    assert night(GREEN)[0] == 1
    assert night.accept("nightly")[0] == 2


def test_drawn_checks_that_are_inconclusive_or_gone_are_red(night):
    in_doubt = GREEN | {"tff-1": [check("a"), drawn(1, unsure()), drawn(2, unsure(misnamed("z")))]}
    for _ in range(2):
        code, out = night(in_doubt)
        assert code == 1 and "tff is in doubt: 2 of 2 drawn checks are inconclusive" in out
    assert "drawn checks are inconclusive" in (night.folder / "report" / "index.html").read_text()
    assert night(GREEN | {"tff-1": [check("a"), drawn(3)]})[0] == 0
    for _ in range(2):
        assert "tff no longer judges any drawn model" in night(GREEN)[1]
    assert night.accept()[0] == 0 and night(GREEN)[0] == 0


def test_a_damaged_baseline_is_red_until_it_is_given_up(night):
    night(GREEN)
    edit_run(night.folder / "next" / "tff", versions=None)
    for _ in range(2):
        code, out = night(GREEN)
        assert code == 1 and "tff has lost its baseline" in out
    assert night.accept()[0] == 0 and night(GREEN)[0] == 0


def test_a_regression_after_an_upgrade_leads_to_bisect(night):
    night(GREEN)
    newer = {"versions": VERSIONS | {"tf2onnx": "1.18.0"}}
    out = night(GREEN | {"tff-1": [check("a"), FOUND]}, tff_1=newer)[1]
    assert f"run: kconform bisect {night.folder}/report/findings/sin-values" in out
