"""A night fills its budget, keeps to it, and leaves a report however it ends."""

import argparse
import os
import re
import signal
import subprocess
import time

import pytest

from kconform.core.result import Result, Verdict
from kconform.core.stack import Stack
from kconform.plugin import budget
from kconform.plugin.shard import shard
from kconform.processes.description import describe_run
from kconform.report.directory import ReportDirectory
from kconform.report.reading import read_report
from nights import KCONFORM_RUN, PYTEST, Night, wait_until

ENDLESS = ("suites/test_slicing.py", "-k", "bounds", "--profile=nightly", "--route=concrete")
PINNED = ("suites/test_pinned.py", "-k", "test_pinned_case", "--route=concrete")


def assert_cut_short_and_tidy(night):
    wait_until(lambda: not night.tree.alive())
    assert (night.run["complete"], night.run["stopped"]) == (False, "interrupted")
    assert read_report(night.report).results
    assert "incomplete" in (night.report / "index.html").read_text().lower()
    assert not list(night.temporary.iterdir())
    assert "Traceback" not in night.output


@pytest.mark.parametrize(
    ("command", "options", "number", "rounds"),
    [
        (PYTEST, ["--shard=2/3"], signal.SIGTERM, [2, 3, 8]),
        (KCONFORM_RUN, ["-n1"], signal.SIGINT, [0, 1, 2]),
    ],
    ids=["plain", "xdist"],
)
def test_a_night_goes_on_with_fresh_rounds_until_it_is_stopped(
    tmp_path, command, options, number, rounds
):
    night = Night(tmp_path, *ENDLESS, *options, "-v", command=command)

    def passed():
        lines = (line for line in night.output.splitlines() if "PASSED" in line)
        return [int(found) for line in lines for found in re.findall(r"\[round(\d+)-", line)]

    night.until(lambda: len(passed()) >= 3)
    assert night.tree.workers()
    os.killpg(night.process.pid, number)
    assert night.ended().code == 2, night.output
    assert passed()[:3] == rounds
    # Two rounds have 50 models.
    assert len({result["case"] for result in night.results}) > 50
    assert night.run["budget"] == 3600
    assert_cut_short_and_tidy(night)


@pytest.mark.parametrize("options", [[], ["-n2"]])
def test_the_budget_ends_a_night_that_has_rounds_left_and_it_is_green(tmp_path, options):
    night = Night(tmp_path, *ENDLESS, "--budget=0.15", *options, slow="^").ended()
    assert night.code == 0, night.output
    assert (night.run["complete"], night.run["stopped"]) == (True, "budget")
    assert "stopped at the budget" in night.output and "!!!" not in night.output


def test_a_night_says_so_if_its_rounds_end_first(tmp_path):
    night = Night(tmp_path, *ENDLESS, "-k", "bounds and round0-").ended()
    assert (night.code, night.run["stopped"]) == (0, None), night.output
    assert "rounds ended before the budget did" in night.output


def test_a_signal_that_lands_in_a_finalizer_still_stops_the_run(fresh_suite, tmp_path):
    (tmp_path / "finalizer.py").write_text(
        "import signal\n"
        "class Garbage:\n"
        "    def __del__(self): signal.raise_signal(signal.SIGTERM)\n"
        "def pytest_runtest_logstart(): Garbage()\n"
    )
    tests = ("suites/test_pinned.py", "--route=concrete", "-k", "case and argmax_plain")
    run = fresh_suite("-pfinalizer", *tests, env={"PYTHONPATH": str(tmp_path)})
    assert run.code == pytest.ExitCode.INTERRUPTED, run.output
    assert "Traceback" not in run.output


@pytest.mark.parametrize(
    ("options", "number"),
    [([], signal.SIGKILL), (["-n1"], signal.SIGKILL), (["-n1"], signal.SIGTERM)],
)
def test_a_kill_during_a_hang_leaves_a_report_and_no_process(tmp_path, options, number):
    night = Night(tmp_path, *PINNED, *options, "--timeout=3600", hang="^conv_", wrong="^argmax")
    night.until(lambda: night.mark.exists() and "argmax_plain" in str(night.results))
    assert night.tree.workers()
    night.process.send_signal(number)
    night.ended()
    assert_cut_short_and_tidy(night)
    assert "argmax_plain" in (night.report / "replay.jsonl").read_text()


@pytest.mark.parametrize("options", [[], ["-n1"]])
def test_the_budget_ends_a_check_that_hangs_and_that_is_no_pass(tmp_path, options):
    limits = ("--budget=0.05", "--timeout=3600")
    night = Night(tmp_path, *ENDLESS, *limits, *options, "-q", hang="^", grace=0.5).ended()
    assert night.code == 5, night.output
    assert re.match(rf"kconform: profile nightly, seed {night.run['seed']}\n", night.output)
    assert (night.run["complete"], night.run["stopped"], night.run["budget"]) == (True, "budget", 3)
    assert {result["reason"] for result in night.results} <= {
        "the budget ran out during this check"
    }
    assert night.results or not night.mark.exists()
    assert night.run["unreached"] == 0
    assert not list(night.temporary.iterdir())


def test_a_long_night_still_redraws_its_page(tmp_path, monkeypatch):
    monkeypatch.setattr("kconform.report.directory._MANY_BYTES", 0)
    directory = ReportDirectory(tmp_path, describe_run(Stack("python", {})), [])
    directory.add(Result("the_latest_case", "mixed", (), "onnx", "cpu", Verdict()))
    directory.refresh()
    assert "the_latest_case" in (tmp_path / "index.html").read_text()


def test_the_grace_ends_a_wait(monkeypatch):
    monkeypatch.setattr(budget, "GRACE_SECONDS", 0.01)
    with pytest.raises(budget.OutOfTime), budget.Budget(0.01).enforced():
        time.sleep(60)


def test_a_budget_cuts_off_fresh_rounds_but_not_all_of_them(tmp_path):
    night = Night(tmp_path, "--profile=nightly", "--route=onnx", "--collect-only", "-q").ended()
    tests = re.findall(r"(?m)^suites/\S+::(\w+)\[(round)?", night.output)
    last_fixed = max(i for i, (_, generated) in enumerate(tests) if not generated)
    early = [name for name, generated in tests[:last_fixed] if generated]
    assert sorted(early) == sorted({name for name, generated in tests if generated})
    assert any(generated for _, generated in tests[:10])
    order = list(dict.fromkeys(name for name, generated in tests if not generated))
    assert order[:2] == ["test_pinned_case", "test_witness"]
    assert {"test_near_misses", "test_boundaries", "test_every_index"} < set(order[2:])
    assert not night.report.exists()


@pytest.mark.parametrize("full", ["report", "tmp"])
def test_a_full_disk_is_said_in_one_line(tmp_path, full):
    if subprocess.run(["sh", "-c", "unshare -rm mount -t tmpfs none /tmp"]).returncode:
        pytest.skip("this system allows no private mounts")
    (tmp_path / full).mkdir()
    mount = f'mount -t tmpfs -o size=80k none "{tmp_path / full}" && exec "$@"'
    command = ("unshare", "-rm", "sh", "-c", mount, "sh", *PYTEST)
    night = Night(tmp_path, *PINNED, command=command, wrong="^").ended()
    assert night.code == 4, night.output
    said = {"report": "cannot write a report to .*: No space left", "tmp": "the disk of .* is full"}
    assert re.fullmatch(f"ERROR: {said[full]}.*", night.output.splitlines()[-1])
    assert "Traceback" not in night.output
    if full == "tmp":
        assert night.run["complete"] is False
        assert {result["family"] for result in night.results} == {"errors"}


@pytest.mark.parametrize(
    ("parse", "text"),
    [(shard, text) for text in ("0/2", "3/2", "1", "1/0", "a/b", "-1/2", "")]
    + [(budget.minutes, text) for text in ("0", "-1", "nan", "inf", "1e308", "soon")],
)
def test_a_bad_shard_or_budget_is_refused(parse, text):
    with pytest.raises(argparse.ArgumentTypeError, match="expected"):
        parse(text)
