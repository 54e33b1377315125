"""A failure is handed from run to run until it passes."""

import json
import re
from dataclasses import replace

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from kconform.core.case import Case
from kconform.core.errors import InputError
from kconform.core.finding import Finding, Kind, Stage
from kconform.core.reason import Reason, Why
from kconform.core.result import Result, Status, Verdict
from kconform.core.stack import Stack
from kconform.generation import families, mixed, names
from kconform.generation.graph.storing import restored, stored
from kconform.generation.stored_case import restored_case, stored_case
from kconform.plugin.keras_versions import case_for
from kconform.plugin.replays import replayed
from kconform.plugin.settings import Settings
from kconform.processes.description import describe_run
from kconform.processes.probe import probe
from kconform.report.directory import ReportDirectory
from kconform.report.reading import read_report
from kconform.report.replay import Backlog, Failure, read_failures, write_failures
from made_reports import edit_run
from nights import Night

PASSED = Verdict(aspects={Kind.VALUES: Status.PASS})
KNOWN = Verdict((Finding(Kind.VALUES, Stage.COMPARE, "wrong", "an-issue"),))


def failure(name, text="", route="concrete", keras=3, **fields):
    case = Case(name, f"# {text}\ndef build(): ...\n", "mixed", keras=keras)
    return Failure(case, route, "cpu", **{"drawn": True, "judged": "2020", **fields})


def report(folder, *failures):
    ReportDirectory(folder, describe_run(Stack("python", {})), []).finish(True)
    write_failures(folder, failures)
    return folder


def test_a_night_replays_first_and_carries_what_did_not_pass(tmp_path):
    report(
        tmp_path / "report",
        failure("mended", shard=(1, 2)),
        failure("broken", "still wrong", shard=(1, 2)),
        failure("elsewhere", shard=(2, 2)),
        failure("unselected", route="onnx", shard=(1, 2)),
        failure("withdrawn", route="no_such_route"),
    )
    other = report(tmp_path / "other", failure("listed", "still wrong", drawn=False, shard=(1, 2)))
    work = ("suites/test_slicing.py", "suites/test_replays.py", "--route=concrete", "--rounds=1")
    options = ("--profile=nightly", "--shard=1/2", f"--replay={other}", "-v", "-k", "not every")
    night = Night(tmp_path, *work, *options, wrong="still wrong|^slicing").ended()
    assert night.code == 1, night.output
    ran = re.findall(r"(?m)^suites/\S+\[(\w+)-", night.output)
    assert (sorted(ran[:3]), ran[3:]) == (["broken", "listed", "mended"], ["round0"])
    results = {r["case"]: (r["status"], r["drawn"]) for r in night.results}
    [fresh] = [name for name in results if name.startswith("slicing")]
    assert results == {
        "mended": ("pass", True),
        "broken": ("fail", True),
        "listed": ("fail", False),
        fresh: ("fail", True),
    }
    carried = {each.case.name: each for each in read_failures([night.report])}
    assert set(carried) == {"broken", "listed", "elsewhere", "unselected", "withdrawn", fresh}
    assert "keras.Model" in carried[fresh].case.source
    assert (carried[fresh].shard, carried[fresh].graph is None) == ((1, 2), False)


@pytest.mark.parametrize(
    ("verdict", "keras", "kept"),
    [
        (PASSED, 3, False),
        (KNOWN, 3, False),
        (PASSED, 2, True),
        (Verdict(reason=Reason.of(Why.NOT_INSTALLED)), 3, True),
        (Verdict.inconclusive("no reference"), 3, True),
    ],
)
def test_only_a_judgement_settles_a_failure_and_it_does_so_for_all_shards(
    tmp_path, verdict, keras, kept
):
    old = failure("a")
    ours, theirs = report(tmp_path / "ours", old), report(tmp_path / "theirs", old)
    Backlog(ours, [old]).update(Result("a", "mixed", (), "concrete", "cpu", verdict), keras, None)
    assert read_failures([ours, theirs]) == read_failures([theirs, ours]) == [old] * kept


def test_a_line_that_a_kill_cut_off_is_left_out(tmp_path):
    folder = report(tmp_path, failure("a", keras=2), failure("b"))
    file = folder / "replay.jsonl"
    file.write_text(file.read_text()[:-20])
    with pytest.raises(InputError, match="line 2 is damaged"):
        read_failures([folder])
    edit_run(folder, complete=False)
    assert read_failures([folder]) == [failure("a", keras=2)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("nonsense", "line 1 is damaged"),
        ("[]", "line 1 is damaged"),
        ('{"format": 1}', "line 1 is damaged"),
        (json.dumps(failure("a").to_json() | {"route": 5}), "line 1 is damaged"),
        ('{"format": 2}', "has format 2"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, line, message):
    (report(tmp_path) / "replay.jsonl").write_text(line + "\n")
    with pytest.raises(InputError, match=message):
        read_failures([tmp_path])


def test_a_folder_that_is_no_report_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a kconform report"):
        read_failures([tmp_path])


def test_a_better_result_takes_the_place_of_an_earlier_one(tmp_path):
    directory = ReportDirectory(tmp_path, describe_run(Stack("python", {})), [])
    first = Result("a", "mixed", (), "concrete", "cpu", KNOWN)
    other = replace(first, route="onnx")
    directory.add(first)
    directory.add(other)
    directory.supersede(replace(first, verdict=PASSED))
    assert read_report(tmp_path).results == [replace(first, verdict=PASSED), other]


@pytest.fixture(scope="module")
def tonight():
    blank = dict.fromkeys(Settings.__dataclass_fields__)
    return Settings(**blank | {"keras": 3, "stack": probe(), "issues": [], "cases": []})


@seed(1)
@settings(max_examples=30)
@given(st.one_of(mixed.graphs(), families.control_flow(), names.graphs()), st.sampled_from([2, 3]))
def test_a_replayed_model_has_its_graph_and_its_keras_again(tonight, graph, keras):
    case = case_for(graph, replace(tonight, keras=keras))
    old = Failure(case, "onnx", "cpu", graph=stored(graph))
    old = Failure.from_json(json.loads(json.dumps(old.to_json())))
    assert restored(old.graph) == graph
    again = replayed(old, tonight)
    assert (again.source, again.keras) == (case.source, case.keras)
    assert case.unavailable or again.graph.sites() == case.graph.sites()
    if not case.unavailable:
        bundled = restored_case(json.loads(json.dumps(stored_case(case))), tonight.stack.versions)
        assert (bundled.source, bundled.graph.sites()) == (case.source, case.graph.sites())


@pytest.mark.parametrize("graph", [None, {"Graph": {"of": "another version"}}, {"Gone": {}}])
def test_without_a_usable_graph_the_cut_down_source_is_replayed(tonight, graph):
    again = replayed(failure("a", keras=2, graph=graph, remainder="the rest"), tonight)
    assert (again.source, again.keras, again.graph) == ("the rest", 2, None)
