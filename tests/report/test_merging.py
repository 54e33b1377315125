"""`kconform report`: shards and stacks in one folder, with nothing lost."""

import shutil

import pytest

from kconform.report.reading import read_report
from kconform.report.replay import read_failures, write_failures
from kconform.report.stacks import read_stacks
from made_reports import (
    VERSIONS,
    check,
    drawn,
    edit_run,
    failure,
    raised,
    read_lines,
    read_run,
    write_report,
    wrong,
)

RESULTS = [
    check("both"),
    check("a", wrong(), cause="sin-values"),
    check("b", raised(known="k")),
    drawn(1),
    drawn(2, wrong(), cause="sin-values"),
    drawn(3, wrong("shape"), cause="sin-shape"),
]


@pytest.fixture
def merge(fresh_command):
    return lambda *names, into="out": fresh_command("report", *names, "--report-dir", into)


@pytest.fixture
def shards(tmp_path):
    return [
        write_report(tmp_path / "s1", RESULTS[:3], shard=[1, 2]),
        write_report(tmp_path / "s2", [RESULTS[0], *RESULTS[3:]], shard=[2, 2]),
    ]


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_all_shards_equal_a_single_process(merge, shards, fresh_command, tmp_path):
    whole, out = write_report(tmp_path / "whole", RESULTS), tmp_path / "out"
    code, said, _ = merge(*shards)
    assert (code, "warning" in said) == (0, False)
    assert sorted(map(str, read_lines(out))) == sorted(map(str, read_lines(whole)))
    assert contents(out / "findings") == contents(whole / "findings")
    run = read_run(out)
    assert (run["complete"], run["shard"], run["seed"], len(run["parts"])) == (True, None, 1, 2)
    assert fresh_command("diff", "whole", "out")[1].endswith("\nno change\n")
    merge(*reversed(shards), into="reversed")
    assert contents(tmp_path / "reversed") == contents(out)


def test_a_failure_that_one_shard_settled_is_not_handed_on(merge, shards, tmp_path):
    carried = [failure(RESULTS[1]), failure(RESULTS[4])]
    write_failures(shards[0], [failure(RESULTS[1], "2026-01-02", settled=True), carried[1]])
    write_failures(shards[1], carried)
    merge(*shards)
    assert read_failures([tmp_path / "out"]) == carried[1:]


def test_a_missing_shard_is_said_and_can_be_added_later(merge, shards, tmp_path):
    out = tmp_path / "out"
    assert "warning: latest lacks shard 2 of 2" in merge("s1")[1]
    assert not read_run(out)["complete"]
    assert "lacks shard 2 of 2" in (out / "index.html").read_text()
    assert "was given shard 1 of 2 twice" in merge("out", "s1", "s2")[1]
    merge(*shards, into="at_once")
    assert contents(out) == contents(tmp_path / "at_once")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"versions": VERSIONS | {"keras": "3.0"}}, "differ in keras (3.16.0 and 3.0)"),
        ({"versions": VERSIONS | {"onnx": "1"}}, "differ in onnx"),
        ({"opset": 13}, "differ in opset"),
        ({"seed": 2}, "differ in seed (1 and 2)"),
        ({"shard": [2, 3]}, "number of shards (2 and 3)"),
        ({"shard": None}, "number of shards (2 and 1)"),
        ({"shard": [1, 2], "started": "2020-01-01"}, "two different runs are shard 1 of 2"),
    ],
)
def test_reports_that_do_not_fit_are_refused(merge, shards, tmp_path, fields, words):
    edit_run(shards[1], **fields)
    before = contents(tmp_path)
    code, _, error = merge(*shards, into="s1")
    assert (code, words in error, contents(tmp_path)) == (2, True, before)


def test_a_shard_that_stopped_marks_the_whole(merge, shards, tmp_path):
    edit_run(shards[1], stopped="budget", unreached=3)
    assert "stopped at its time budget" in merge(*shards)[1]
    assert [read_run(tmp_path / "out")[key] for key in ("complete", "stopped")] == [True, "budget"]
    edit_run(shards[0], complete=False)
    assert "was cut short" in merge(*shards, into="cut")[1]
    assert not read_run(tmp_path / "cut")["complete"]


def test_of_two_outcomes_the_worse_is_kept_and_the_other_is_not_lost(merge, tmp_path):
    first = write_report(tmp_path / "first", [check("c")])
    write_report(tmp_path / "second", [check("c", wrong())], seed=2)
    before = contents(first)
    assert "has two outcomes for 1 of its checks" in merge("first", "second", into="first")[1]
    assert [line["status"] for line in read_lines(first)] == ["fail"]
    assert contents(first / "earlier-1") == before


def test_stacks_keep_their_own_results_scripts_and_replays(merge, tmp_path):
    names = ["tf215", "TF/215", "../latest"]
    for index, name in enumerate(names):
        folder = write_report(tmp_path / f"r{index}", RESULTS[: index + 2], stack=name)
        write_failures(folder, [failure(RESULTS[1], f"2026-01-0{index + 1}", settled=index > 0)])
    merge("r0", "r1")
    merge("r2", "out", into="again")
    stacks = {stack.name: stack for stack in read_stacks(tmp_path / "again")}
    for index, name in enumerate(names):
        [alone] = read_stacks(tmp_path / f"r{index}")
        assert sorted(map(str, stacks[name].results)) == sorted(map(str, alone.results))
        assert (stacks[name].explanations, stacks[name].run) == (alone.explanations, alone.run)
        assert stacks[name].replays == alone.replays != []
        assert (stacks[name].folders["sin-values"] / "repro.py").read_text() == f"# a on {name}\n"
    assert [each.case.name for each in read_failures([tmp_path / "again"])] == ["a"]
    assert len(read_report(tmp_path / "again").results) == 2 + 3 + 4
    assert {line["stack"] for line in read_lines(tmp_path / "again")} == set(names)


def test_nothing_is_drafted_from_several_stacks(merge, fresh_command, tmp_path):
    for name in ("tf215", "latest"):
        write_report(tmp_path / name, RESULTS, stack=name)
    merge("tf215", "latest")
    code, _, error = fresh_command("draft", "out", "new.toml")
    assert (code, "draft from the report of one" in error) == (2, True)
    assert not (tmp_path / "new.toml").exists()


def test_the_output_may_be_an_input(merge, tmp_path):
    one = write_report(tmp_path / "one", RESULTS, stack="one")
    write_report(tmp_path / "two", RESULTS[:2], stack="two")
    (one / "notes.txt").write_text("mine")
    merge("two", "one", into="elsewhere")
    assert merge("two", "one", into="one")[0] == 0
    assert contents(one) == contents(tmp_path / "elsewhere") | {"notes.txt": b"mine"}


def test_an_earlier_report_in_the_output_is_moved_aside(merge, shards, tmp_path):
    out = write_report(tmp_path / "out", [check("precious", wrong(), cause="rare")])
    before = contents(out)
    assert "is now in out/earlier-1" in merge(*shards)[1]
    assert contents(out / "earlier-1") == before
    assert not (out / "findings" / "rare").exists()
    assert "is now in" not in merge(*shards)[1]


@pytest.mark.parametrize("name", ["index.html", "replay.jsonl", "replays"])
def test_files_that_are_not_a_report_are_never_overwritten(merge, shards, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert merge(*shards, into=".")[0] == 2
    assert (tmp_path / name).read_text() == "mine"


def test_a_write_that_fails_leaves_the_output_as_it_was(merge, shards, monkeypatch):
    def full(*args, **more):
        raise OSError(28, "No space left on device")

    before = contents(shards[0])
    monkeypatch.setattr(shutil, "copytree", full)
    code, _, error = merge(*shards, into="s1")
    assert (code, "No space left" in error, contents(shards[0])) == (2, True, before)


def test_reports_of_two_releases_merge_into_one_that_opens(fresh_command, tmp_path):
    old = write_report(tmp_path / "old", [check("a")], kconform="0.0.9")
    new = write_report(tmp_path / "new", [check("b")])
    code, out, _ = fresh_command("report", old, new, "--report-dir", new)
    assert code == 0 and "has reports of kconform 0.0.9 and" in out
    assert {line["case"] for line in read_lines(new)} == {"a", "b"}
    # As release 0.1.0 left such a merge.
    for release in (read_run(new)["kconform"], None):
        edit_run(new, kconform=release)
        assert fresh_command("diff", new, new)[0] == 0
