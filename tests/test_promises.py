"""What release 0.1.0 wrote still opens, and what was written against it still runs.

tests/released has its output as it was, less the pages. Never edit or rewrite those files.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kconform.checking.explain.fault import Fault
from kconform.core.finding import After
from kconform.core.reason import Why
from kconform.report.reading import read_report
from made_reports import read_lines
from python_path import python_path

RELEASED = Path(__file__).with_name("released")
SOFTMAX = ("-pplant", "--profile=full", "--route=concrete", "--no-repro")
PLANT = {"PLANT": "concrete:no_softmax"}


def holds(whole, part):
    """Whether the JSON has all that the release wrote. Later fields may stand beside it."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.toolchains
def test_a_program_against_the_release_passes(tmp_path):
    for name in ("program.py", "their_routes.py", "case.py"):
        shutil.copy(RELEASED / name, tmp_path)
    (info := tmp_path / "theirs-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: theirs\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[kconform.routes]\ntheirs = their_routes:theirs\n")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "program.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": python_path(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert "11 passed" in done.stdout, done.stdout


def test_a_merge_keeps_all_of_a_released_report(fresh_command, tmp_path):
    for name in ("suite", "check"):
        assert fresh_command("report", RELEASED / name, "--report-dir", name)[0] == 0
        for file in (file for file in (RELEASED / name).rglob("*") if file.is_file()):
            copy = tmp_path / file.relative_to(RELEASED)
            if file.suffix == ".jsonl":
                old, new = (read_lines(each.parent, each.name) for each in (file, copy))
                assert {json.dumps(line) for line in old} == {json.dumps(line) for line in new}
            elif file.name == "run.json":
                assert holds(json.loads(copy.read_text()), json.loads(file.read_text()))
            else:
                assert copy.read_bytes() == file.read_bytes()
    assert "tensorflow-Softmax-error" in (tmp_path / "suite" / "index.html").read_text()


def test_a_reason_without_a_code_and_a_prefix_are_read_into_their_fields(tmp_path):
    folder = shutil.copytree(RELEASED / "check", tmp_path / "check")
    failed, other = read_lines(folder)
    if not failed["findings"]:
        failed, other = other, failed
    [finding] = failed["findings"]
    detail = finding["detail"]
    finding["detail"] = f"with the nodes of a known issue cut out: {detail}"
    other |= {"status": "skipped", "aspects": {}, "reason": "the budget ran out during this check"}
    (folder / "results.jsonl").write_text(f"{json.dumps(failed)}\n{json.dumps(other)}\n")
    first, second = read_report(folder).results
    assert [(each.after, each.detail) for each in first.verdict.findings] == [(After.CUT, detail)]
    assert first.to_json()["findings"][0]["detail"] == finding["detail"]
    assert second.verdict.why is Why.OUT_OF_TIME


def test_diff_and_inspect_give_the_released_json(command):
    for name, args in (
        ("diff.json", ["diff", RELEASED / "suite", RELEASED / "check"]),
        # Twice, since names must not depend on what the worker built before.
        *[("inspect.json", ["inspect", RELEASED / "case.py"])] * 2,
    ):
        today = json.loads(command(*args, "--json")[1])
        assert holds(today, json.loads((RELEASED / name).read_text()))


def test_a_released_finding_is_the_same_fault_as_todays(run_suite, command):
    cases = "test_pinned_case and (named_list or int64_add or argmax_plain)"
    # The sweep has other models now, so those of the release are replayed.
    tests = (f"--replay={RELEASED / 'suite'}", "-k", f"earlier_failure or ({cases})")
    run = run_suite(*SOFTMAX, "--route=coreml", "--opset=17", *tests, env=PLANT)
    old, new = (
        {r.key: set(map(Fault.of, r.verdict.findings)) for r in read_report(folder).results}
        for folder in (RELEASED / "suite", run.report)
    )
    assert old == new
    marked = {fault.kind for faults in old.values() for fault in faults if fault.mark}
    assert marked >= {"error", "names", "dtype"}
    assert command("diff", RELEASED / "suite", run.report)[1].splitlines()[-1] == "no change"


def test_released_failures_are_replayed_and_a_released_known_issue_excuses_them(run_suite):
    replay = (*SOFTMAX, "suites/test_replays.py", f"--replay={RELEASED / 'suite'}")
    run = run_suite(*replay, f"--known={RELEASED / 'known.toml'}", env=PLANT)
    assert run.code == 0, run.output
    stored = {line["case"]["name"] for line in read_lines(RELEASED / "suite", "replay.jsonl")}
    assert {result["case"] for result in run.results} == stored
    assert {f["known"] for r in run.results for f in r["findings"]} == {"tensorflow-softmax-error"}
    assert all(line["settled"] for line in read_lines(run.report, "replay.jsonl"))
