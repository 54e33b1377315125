"""However a run is split, its results are those of one process."""

import contextlib
import socket
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from kconform.checking.checker import Checked
from kconform.checking.explain.explainer import Explainer, Policy
from kconform.checking.explain.fault import Fault
from kconform.core.case import Case
from kconform.core.paths import CASES
from kconform.core.result import Verdict
from kconform.report.replay import read_failures
from kconform.routes import ROUTES
from made_reports import raised
from nights import KCONFORM_RUN, Night, check_of, environment

WORK = (
    *("suites/test_replays.py", "suites/test_slicing.py", "suites/test_pinned.py"),
    *("-k", "earlier or test_basic_indexing or (test_pinned_case and slice) or only-here"),
    *("--route=concrete", "--route=config", "--rounds=2"),
)
WRONG = r"^(slice_|slicing_[0-3]\w+ config)"
SERVER = """
import socket, sys
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver
socketserver.execmodel = get_execmodel("thread")
socketserver.exec_from_one_connection(socket.socket(fileno=int(sys.argv[1])))
"""
ONLY_HERE = """
format = 1
[[issue]]
id = "only-here"
summary = "An entry that only the controller can read."
routes = ["concrete"]
versions = { tensorflow = ">=2" }
kind = "values"
stage = "compare"
op = "ops.add"
witness = "slice_of_mine.py"
"""


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    night = Night(tmp_path_factory.mktemp("single"), *WORK, wrong=WRONG).ended()
    assert night.code == 1, night.output
    assert {result["status"] for result in night.results} == {"pass", "fail"}
    return night


def causes(night):
    return {folder.name for folder in night.report.glob("findings/*")}


def test_the_shards_together_are_the_whole(single, tmp_path):
    shards = [Night(tmp_path / f"{i}", *WORK, f"--shard={i}/2", wrong=WRONG) for i in (1, 2)]
    first, second = (each.ended().results for each in shards)
    assert [each.run["shard"] for each in shards] == [[1, 2], [2, 2]]
    assert single.run["shard"] is None
    assert {check_of(r): r for r in first + second} == {check_of(r): r for r in single.results}
    assert causes(shards[0]) | causes(shards[1]) == causes(single)
    pinned = [{r["case"] for r in each if not r["drawn"]} for each in (first, second)]
    assert pinned[0].isdisjoint(pinned[1])
    assert abs(len(pinned[0]) - len(pinned[1])) <= 2
    for each in (first, second):
        assert any(result["drawn"] for result in each)
        models = [{r["case"] for r in each if r["route"] == x} for x in ("concrete", "config")]
        assert {case for case in models[0] if case.startswith("slice")} <= models[1]


def test_an_empty_shard_is_a_complete_report_of_nothing(tmp_path):
    work = ("suites/test_devices.py", "--route=concrete", "--shard=1/1000", "--profile=nightly")
    night = Night(tmp_path, *work, "-n1").ended()
    assert (night.code, night.results, night.run["complete"]) == (0, [], True), night.output
    assert "belong to other shards" in night.output
    assert str(night.run["seed"]).startswith(night.run["started"][:4])


@contextlib.contextmanager
def host(folder):
    """A socket worker on loopback, with a working folder and a TMPDIR of its own."""
    folder.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = subprocess.Popen(
            [sys.executable, "-c", SERVER, str(listener.fileno())],
            pass_fds=[listener.fileno()],
            cwd=folder,
            env=environment(folder / "tmp", wrong=WRONG),
        )
        port = listener.getsockname()[1]
    try:
        yield f"--tx=socket=127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


def test_other_hosts_need_none_of_the_controllers_files(single, tmp_path):
    here = tmp_path / "here"
    here.mkdir()
    (here / "mine.toml").write_text(ONLY_HERE)
    (here / "slice_of_mine.py").write_text((CASES / "where_sqrt.py").read_text() + "# Mine.\n")
    (here / "yesterday").symlink_to(single.report)
    files = ("--known", "mine.toml", "--replay", "yesterday")
    with host(tmp_path / "a") as first, host(tmp_path / "b") as second:
        night = Night(here, *WORK, *files, first, second, command=KCONFORM_RUN, cwd=here).ended()
    assert night.code == 1, night.output
    [mine] = [result for result in night.results if result["case"] == "slice_of_mine"]
    assert mine["findings"][0]["known"] == "only-here"
    assert [result for result in night.results if result != mine] == single.results
    assert causes(night) == causes(single)
    assert all((night.report / "findings" / cause / "case.py").exists() for cause in causes(night))
    assert "test_earlier_failure" in night.output
    keys = [{each.key for each in read_failures([run.report])} for run in (night, single)]
    assert keys[0] == keys[1]


def test_a_host_that_does_not_answer_is_a_usage_error(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        night = Night(tmp_path, f"--tx=socket=127.0.0.1:{closed.getsockname()[1]}").ended()
    assert night.code == 4
    assert "cannot start a worker" in night.output
    assert "Traceback" not in night.output


@pytest.mark.parametrize("restarts", [1, 0])
def test_the_death_of_an_xdist_process_costs_no_result_unless_it_says_so(
    single, tmp_path, restarts
):
    options = ("-n1", f"--max-worker-restart={restarts}", *["--budget=60"] * restarts)
    night = Night(tmp_path, *WORK, *options, wrong=WRONG, die=r"^slicing_[89a]\w+ concrete").ended()
    assert night.mark.exists()
    assert night.code == 1
    assert night.run["complete"] is bool(restarts)
    checks = [result for result in night.results if result["family"] != "errors"]
    assert len(night.results) == len(checks) + 1
    assert all(result in single.results for result in checks)
    assert (checks == single.results) is bool(restarts)


def test_a_cause_does_not_depend_on_what_the_process_saw_before():
    [finding] = raised("ValueError: no way [in convert]").findings
    verdict = Verdict((finding,))
    onnx = Checked("a", "mixed", ("ops.sin",), "onnx", "cpu", verdict, witness=Case("a", ""))
    litert = replace(onnx, case="b", ops=("ops.cos",), route="litert")

    def explained(*results):
        explainer, found = Explainer(SimpleNamespace(issues={}), Policy(reproduce=False)), {}
        for result in results:
            explainer.scope = result.case
            assert not explainer.likely(ROUTES[result.route], Fault.of(finding), result.ops)
            found[result.case] = explainer.explained(result, ROUTES[result.route])
        return found

    again = replace(onnx, case="c", ops=("ops.tan",))
    forward = explained(onnx, litert, again)
    assert forward == explained(again, litert, onnx)
    assert forward["a"].causes == forward["c"].causes
