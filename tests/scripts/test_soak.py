"""The soak, and that each thing it checks can fail."""

import re
import subprocess
import sys
from dataclasses import replace

import pytest

from kconform.core.finding import Finding, Kind, Stage
from kconform.core.paths import ROOT
from kconform.core.reason import Reason, Why
from kconform.core.result import Result, Status, Verdict
from kconform.report.reading import read_report
from nights import PATIENCE, environment
from scripts.soak.journal import FOLDER_VARIABLE, started_checks
from scripts.soak.verdicts import MB, Evidence, verdicts
from scripts.soak.watch import Usage

RESULT = Result("a", "mixed", (), "onnx", "cpu", Verdict(aspects={Kind.VALUES: Status.PASS}))
STARTED = {RESULT.key}
LEVEL = Usage(2000 * MB, 200 * MB, 20 * MB)
STEADY = Evidence(0, {"complete": True}, STARTED, [RESULT], 5, [LEVEL] * 60, [], [])
CRASH = Finding(Kind.CRASH, Stage.CONVERT, "the worker was killed by SIGKILL", "an-issue")
NO_REFERENCE = Verdict.inconclusive(Reason(Why.WORKER_LOST, "Keras itself was killed by SIGTERM"))


def growing(field, step):
    return [replace(LEVEL, **{field: getattr(LEVEL, field) + i * step * MB}) for i in range(60)]


@pytest.mark.parametrize(
    ("change", "claim"),
    [
        ({"exit_status": 1}, "good order"),
        ({"run": {"complete": False}}, "good order"),
        ({"kills": 0}, "were killed"),
        ({"results": []}, "exactly one"),
        ({"results": [RESULT, RESULT]}, "exactly one"),
        ({"results": [RESULT, replace(RESULT, case="b")]}, "exactly one"),
        ({"results": [], "started": set()}, "exactly one"),
        ({"results": [replace(RESULT, verdict=Verdict((CRASH,)))]}, "blamed"),
        ({"results": [replace(RESULT, verdict=NO_REFERENCE)]}, "blamed"),
        ({"samples": growing("memory", 30)}, "memory of all"),
        ({"samples": growing("pytest_memory", 6)}, "memory of pytest"),
        ({"samples": growing("temporary", 2)}, "temporary folder"),
        ({"processes_left": ["python 7"]}, "no process"),
        ({"files_left": ["kconform-1"]}, "no temporary file"),
    ],
)
def test_each_check_can_fail(change, claim):
    assert all(verdict.holds for verdict in verdicts(STEADY))
    [failed] = [each for each in verdicts(replace(STEADY, **change)) if not each.holds]
    assert claim in failed.claim


def test_the_journal_has_packed_checks_and_not_those_of_a_route_to_use_instead(run_suite, tmp_path):
    chosen = "(test_witness and h5-unknown-operation) or (boundaries and Normalization-saved)"
    run = run_suite("-pscripts.soak.journal", "-k", chosen, env={FOLDER_VARIABLE: str(tmp_path)})
    assert run.code == 0, run.output
    results = read_report(run.report).results
    assert {each.route for each in results} == {"h5", "saved_model"}
    assert any("pack" in note for each in run.results for note in each["notes"])
    assert started_checks(tmp_path) == {each.key for each in results}


CARELESS = """
import subprocess, sys, tempfile, time
from pathlib import Path
import pytest
from kconform.plugin.item_results import ITEM_RESULTS

@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    Path(tempfile.gettempdir(), "forgotten").touch()
    subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    answer = yield
    pyfuncitem.stash[ITEM_RESULTS].checks.pop()
    # Until the soak has shown that it is watching.
    for worker in list(pyfuncitem.funcargs["kconform_checker"].pool.workers.idle.values()):
        while worker.alive:
            time.sleep(0.1)
    return answer
"""


#: The process that the careless run leaves never ends, so there is no use in waiting long for it.
IMPATIENT = "import scripts.soak.__main__ as soak; soak._LINGER_SECONDS = 3; exit(soak.main())"


def test_the_soak_kills_workers_and_sees_what_a_careless_run_loses_and_leaves(tmp_path):
    (tmp_path / "careless.py").write_text(CARELESS)
    env = environment(tmp_path / "tmp")
    env["PYTHONPATH"] += f":{tmp_path}"
    work = ("suites/test_slicing.py", "-k", "bounds", "--route=concrete", "--rounds=1")
    done = subprocess.run(
        [sys.executable, "-c", IMPATIENT, "--kills=20", "-pstandin", "-pcareless", *work],
        cwd=ROOT,
        env=env,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 1, done.stdout + done.stderr
    for line in (
        "ok      the run ended in good order",
        "ok      workers were killed",
        "ok      no death from outside was blamed",
        "FAILED  no process is left: 1 (sleep ",
        "FAILED  no temporary file is left: 1 (forgotten)",
    ):
        assert line in done.stdout
    # The seed is fresh, and a model that is drawn twice is checked once.
    lost = r"FAILED  every started check has exactly one result: (\d+) started, (\d+) results, 1 w"
    started, results = map(int, re.search(lost, done.stdout).groups())
    assert started == results + 1 > 1
    assert not list((tmp_path / "tmp").iterdir())
