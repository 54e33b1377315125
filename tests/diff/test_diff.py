"""`kconform diff`, on reports whose differences are known."""

import json
from dataclasses import replace

import pytest

from kconform.checking.known.files import load_known_issues
from kconform.core.reason import Reason, Why
from kconform.core.result import Verdict
from kconform.diff.changes import Category
from kconform.report.replay import write_failures
from made_reports import (
    SKIPPED,
    VERSIONS,
    check,
    drawn,
    edit_run,
    failure,
    misnamed,
    passed,
    raised,
    read_lines,
    remedied,
    together,
    unsure,
    write_report,
    wrong,
)

STEADY = check("steady")
OLDER = VERSIONS | {"tf2onnx": "1.16.1"}


@pytest.fixture
def diff(fresh_command, tmp_path):
    """Gives the exit code, the (category, case) pairs and the stack's part of the JSON."""

    def diff(old, new, *args, old_run=None, **new_run):
        write_report(tmp_path / "old", [STEADY, *old], **(old_run or {}))
        write_report(tmp_path / "new", [STEADY, *new], **new_run)
        code, out, _ = fresh_command("diff", "old", "new", "--json", *args)
        [stack] = json.loads(out)["stacks"]
        return code, [(c.value, each["case"]) for c in Category for each in stack[c.value]], stack

    return diff


@pytest.mark.parametrize(
    ("old", "new", "categories", "code"),
    [
        (passed(), passed(), [], 0),
        (passed(), wrong(), ["broken"], 1),
        (passed(), wrong(known="k"), ["broken"], 1),
        (passed(), raised(known="k"), ["broken"], 1),
        (wrong(), passed(), ["fixed"], 0),
        (raised(known="k"), passed(), ["fixed"], 0),
        # Last night's finding is no news, nor is the entry that now records it.
        (wrong(), wrong(detail="y[0]: expected 1, got 3"), [], 0),
        (wrong(), wrong(known="k"), [], 0),
        (raised("KeyError: 'while_body_12'"), raised("KeyError: 'while_body_97'"), [], 0),
        (raised("KeyError: no such body"), raised("TypeError: bad shape"), ["broken"], 1),
        (raised(known="k"), wrong(known="k"), [], 0),
        (wrong(known="k"), wrong(), [], 0),
        (wrong(known="k"), wrong(detail="y[1]: expected 5, got 0"), ["broken"], 1),
        (raised("first error", "k"), raised("second error", "other"), ["changed"], 0),
        (wrong(known="k"), raised(known="other"), ["changed"], 0),
        (raised(known="k"), wrong(known="other"), ["broken"], 1),
        (raised(known="k"), misnamed("Identity"), ["fixed", "changed"], 0),
        # A lost name hides nothing.
        (misnamed("Identity"), raised(known="k"), ["broken"], 1),
        (misnamed("Identity"), unsure(misnamed("Identity")), ["vanished"], 1),
        (misnamed("y2"), wrong(known="k"), ["broken", "fixed", "renamed"], 1),
        (misnamed("Identity"), together(misnamed("Identity"), wrong(known="k")), ["broken"], 1),
        (misnamed("Identity"), together(misnamed("Identity"), wrong("shape", "k")), ["broken"], 1),
        # An aspect counts by itself, even where its issue was there already.
        (wrong("shape", "k"), together(wrong("shape", "k"), wrong(known="k")), ["broken"], 1),
        (remedied("pass"), remedied("fail", wrong(known="other").findings), ["broken"], 1),
        (remedied("pass"), raised(known="k"), ["broken"], 1),
        (remedied("pass"), passed(), ["fixed"], 0),
        (raised(known="k"), remedied("pass"), [], 0),
        (passed(), SKIPPED, ["vanished"], 1),
        (passed(), unsure(), ["vanished"], 1),
        (wrong(known="k"), unsure(), ["vanished"], 0),
        (unsure(), raised(known="k"), ["broken"], 1),
        (SKIPPED, unsure(), [], 0),
        (SKIPPED, passed(), ["added"], 0),
        (SKIPPED, wrong(known="k"), ["added"], 0),
        (SKIPPED, wrong(), ["broken"], 1),
        (misnamed("Identity"), misnamed("output_0"), ["renamed"], 0),
        (misnamed("output_0"), misnamed("output_1"), ["renamed"], 0),
        (misnamed("Identity:0"), misnamed("Identity_1:0"), ["renamed"], 0),
        (misnamed("PartitionedCall:0"), misnamed("PartitionedCall:1"), ["renamed"], 0),
        (misnamed("PartitionedCall_1:0"), misnamed("PartitionedCall_7:0"), [], 0),
        (misnamed("model_3/dense_12/Relu"), misnamed("model/dense_2/Relu"), [], 0),
        (passed(), misnamed("y_1"), ["broken", "renamed"], 1),
        (passed(outputs=()), passed(), [], 0),
        (passed(1e-7), passed(5e-6), ["drifted"], 0),
        (passed(5e-6), passed(0.0), ["drifted"], 0),
        (passed(1e-9), passed(1e-7), ["drifted"], 0),
        (passed(2e-6), passed(4e-6), [], 0),
        (passed(0.0, 0.0), passed(1e-7), [], 0),
        (passed(2e-6), passed(2e-3, 1e-2), [], 0),
    ],
)
def test_one_check(diff, old, new, categories, code):
    found = diff([check("c", old)], [check("c", new)])
    assert found[:2] == (code, [(category, "c") for category in categories])


def test_checks_that_only_one_run_has(diff):
    old = [check("passing"), check("failing", wrong(known="k")), check("skipped", SKIPPED)]
    code, changes, stack = diff(old, [check("young", wrong(known="k2"))])
    assert changes == [("vanished", "failing"), ("vanished", "passing"), ("added", "young")]
    assert (code, [each["regression"] for each in stack["vanished"]]) == (1, [False, True])
    assert diff([], [check("young", wrong())])[:2] == (1, [("broken", "young")])


def test_a_new_seed_alone_is_no_news(diff):
    old = [
        drawn(1),
        drawn(2, wrong(known="drawn-yesterday")),
        drawn(3, wrong(), ops=("ops.sin", "ops.abs"), cause="tf2onnx-sin-values"),
        drawn(4, raised("ValueError: node 'a/b_1' is odd"), cause="tf2onnx-error-aaaaaa"),
        drawn(5, wrong("shape"), cause="tf2onnx-sin-shape"),
    ]
    new = [
        drawn(11),
        drawn(12, wrong(known="drawn-today"), ops=("ops.tan",)),
        drawn(13, wrong(), "onnx_keras", ("ops.sin", "ops.exp"), "onnxruntime-exp-sin-values"),
        drawn(14, raised("ValueError: node 'c/d_7' is odd"), "litert", cause="tensorflow-error-a"),
    ]
    reduced = {"reduced": {"tf2onnx-sin-values": ("ops.sin",)}}
    code, changes, stack = diff(old, new, old_run=reduced, seed=2)
    assert (code, changes, stack["partial"]) == (0, [], False)
    assert stack["only_old"] == ["drawn-yesterday", "tf2onnx-sin-shape"]
    assert (stack["only_new"], stack["settings"]) == (
        ["drawn-today"],
        {"seed": {"old": 1, "new": 2}},
    )


@pytest.mark.parametrize(
    "other",
    [
        drawn(2, wrong(), ops=("ops.cos",), cause="b"),
        drawn(2, wrong("shape"), cause="b"),
        drawn(2, wrong(), "litert", cause="b"),
        drawn(2, misnamed("odd", None), cause="b"),
    ],
)
def test_another_cause_is_news_once(diff, other):
    old = [drawn(1, wrong(), cause="a"), drawn(4, misnamed("Identity"))]
    code, changes, stack = diff(old, [other, replace(other, case="mixed_again")], seed=2)
    assert (code, changes) == (1, [("broken", other.case)])
    assert (stack["broken"][0]["cause"], stack["broken"][0]["by_cause"]) == ("b", True)


def test_a_model_that_both_runs_drew_is_compared_with_itself(diff):
    old = [drawn(1), drawn(2, wrong("shape"), cause="a")]
    code, changes, stack = diff(old, [drawn(1, wrong(), cause="b"), drawn(2)])
    assert (code, changes) == (1, [("broken", old[0].case), ("fixed", old[1].case)])
    assert stack["only_old"] == []


def test_a_known_issue_first_drawn_is_broken_only_if_the_old_stack_was_free_of_it(diff):
    [issue] = [i for i in load_known_issues() if i.id == "onnx-floor-divide-truncates"]
    met, witness = [drawn(1, wrong(known=issue.id))], [check(issue.witness.name)]
    had_it = {"versions": VERSIONS | {"numpy": "2.0"}}
    never = {"versions": {"tensorflow": "2.22.0"}}
    assert diff([], met, old_run=had_it)[:2] == (0, [])
    assert diff([], met, old_run=never)[:2] == (1, [("broken", met[0].case)])
    assert diff(met, [], **never)[:2] == (0, [("fixed", met[0].case)])
    code, _, stack = diff(witness, met, old_run=had_it, stopped="budget")
    assert (code, stack["broken"][0]["before"]) == (1, "its witness passes")


def test_a_keras_2_issue_is_held_against_the_keras_that_built_the_models(diff):
    met = [drawn(1, raised(known="onnx-keras2-nested-outputs-prefixed"))]
    both = VERSIONS | {"tf-keras": "2.22.0"}
    older = {"versions": both | {"numpy": "2.0"}}
    assert diff([], met, old_run=older | {"keras": 2}, versions=both, keras=2)[:2] == (0, [])
    assert diff([], met, old_run=older | {"keras": 3}, versions=both, keras=2)[0] == 1


@pytest.mark.parametrize(
    ("run", "why"),
    [
        ({"complete": False}, "NEW was cut short"),
        ({"stopped": "budget"}, "NEW stopped at its time budget"),
        ({"shard": [1, 3]}, "NEW lacks shards 2, 3 of 3"),
        ({"profile": "quick"}, "NEW has the quick profile"),
    ],
)
def test_what_was_not_reached_has_not_vanished_but_is_said(diff, fresh_command, run, why):
    code, changes, stack = diff([check("late")], [], **run)
    assert (code, changes, stack["partial"], stack["not_compared"]) == (0, [], True, {why: 1})
    code, out, _ = fresh_command("diff", "old", "new", "--fail-on", "partial")
    assert code == 1
    assert f"Not compared: 1 check, since {why}." in out
    assert out.endswith("no change, but the comparison is partial\n")
    assert diff([check("late"), check("c")], [check("c", wrong())], **run)[0] == 1


def test_what_the_old_run_did_not_reach_is_not_added_but_its_new_finding_is_news(diff):
    new = [check("a"), check("b", wrong(known="k")), check("c", wrong())]
    code, changes, stack = diff([], new, old_run={"stopped": "budget"})
    assert (code, changes, stack["partial"]) == (1, [("broken", "c")], False)


def test_a_route_that_was_left_out_has_not_vanished_but_one_that_is_skipped_has(diff):
    code, changes, stack = diff([check("c", route="litert")], [])
    assert (code, changes, stack["not_compared"]) == (0, [], {"NEW did not run litert/cpu": 1})
    assert diff([check("c", route="litert")], [check("c", SKIPPED, "litert")])[0] == 1


def test_a_shard_against_the_same_shard_is_whole(diff):
    code, changes, stack = diff([], [], old_run={"shard": [1, 2]}, shard=[1, 2])
    assert (code, changes, stack["partial"]) == (0, [], False)


def test_the_check_that_the_budget_ended_in_was_not_reached(diff):
    cut = check("c", Verdict(reason=Reason.of(Why.OUT_OF_TIME)))
    code, changes, stack = diff([check("c")], [cut], stopped="budget")
    assert (code, changes, sum(stack["not_compared"].values())) == (0, [], 1)


def test_a_night_that_only_stopped_drawing_is_whole(diff):
    code, changes, stack = diff([check("c")], [], stopped="budget", unreached=0)
    assert (code, changes, stack["partial"]) == (1, [("vanished", "c")], False)


def test_a_failure_that_last_night_carried_but_did_not_reach_is_no_news(diff, tmp_path):
    carried = drawn(1, wrong(), cause="a")
    write_report(tmp_path / "old", [])
    write_failures(tmp_path / "old", [failure(carried)])
    assert diff([], [carried])[:2] == (0, [])
    write_failures(tmp_path / "old", [failure(carried, "2026-01-02", True), failure(carried)])
    assert diff([], [carried])[:2] == (1, [("broken", carried.case)])


def test_reports_from_before_drawn_and_outputs(diff, fresh_command, tmp_path):
    diff([drawn(1), check("gone")], [drawn(2)], seed=2)
    for folder in (tmp_path / "old", tmp_path / "new"):
        lines = [
            {k: v for k, v in x.items() if k not in ("drawn", "outputs")}
            for x in read_lines(folder)
        ]
        (folder / "results.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        edit_run(folder, stack=None)
    code, out, _ = fresh_command("diff", "old", "new")
    assert (code, out.splitlines()[-1]) == (1, "1 regression (1 vanished)")
    assert "OLD does not say which models were drawn" in out


def test_text_markdown_and_json_tell_the_same(diff, fresh_command):
    old = [check("a|b"), check("n", misnamed("Identity"))]
    new = [check("a|b", wrong(detail="<b>\x1b[2J")), check("n", misnamed("output_0"))]
    _, _, stack = diff(old, new, old_run={"versions": OLDER, "stack": "before"})
    assert stack["versions"] == {"tf2onnx": {"old": "1.16.1", "new": "1.17.0"}}
    assert json.loads(fresh_command("diff", "old", "new", "--format=json")[1])["format"] == 1
    text = fresh_command("diff", "old", "new")[1]
    markdown = fresh_command("diff", "old", "new", "--format=markdown")[1]
    for part in ("before -> latest", "tf2onnx: 1.16.1 -> 1.17.0", "Identity -> output_0"):
        assert part in text
    assert "| tf2onnx | 1.16.1 | 1.17.0 |" in markdown
    assert r"| onnx/cpu | a\|b | \<b\>" in markdown
    assert "\x1b" not in text + markdown
    assert "1 regression (1 broken, 1 renamed)" in text.splitlines()[-1]


def test_long_lists_are_shortened_with_new_findings_first(diff, fresh_command):
    old = [check(f"c{i}") for i in range(41)]
    diff(
        old,
        [check(f"c{i}", wrong(known=f"k{i // 2}" if i < 8 else f"k{i}")) for i in range(40)]
        + [check("c40", wrong())],
    )
    short, whole = (fresh_command("diff", "old", "new", *more)[1] for more in ([], ["--all"]))
    assert short.split("Newly broken (41)\n")[1].startswith("  pass -> values (new)")
    assert "12 more; --all lists them." in short
    assert whole.count("pass -> values") == 37


def test_fail_on(diff):
    old, new = [check("c", misnamed("Identity"))], [check("c", misnamed("output_0"))]
    assert [diff(old, new, f"--fail-on={word}")[0] for word in ("drifted", "renamed")] == [0, 1]


def test_merged_reports_are_compared_by_stack(fresh_command, tmp_path):
    for name, stack, verdict in [
        ("a1", "a", passed()),
        ("b1", "b", wrong(known="k")),
        ("c1", "c", passed()),
        ("a2", "a", wrong(known="k")),
        ("b2", "b", wrong(known="k")),
        ("d2", "d", wrong()),
    ]:
        write_report(tmp_path / name, [check("x", verdict)], stack=stack)
    fresh_command("report", "a1", "b1", "c1", "--report-dir", "old")
    fresh_command("report", "d2", "b2", "a2", "--report-dir", "new")
    code, out, _ = fresh_command("diff", "old", "new", "--json")
    stacks = [
        (s["old"], s["new"], len(s["broken"]), s["partial"]) for s in json.loads(out)["stacks"]
    ]
    assert code == 1
    assert stacks == [
        (None, "d", 1, False),
        ("b", "b", 0, False),
        ("a", "a", 1, False),
        ("c", None, 0, True),
    ]
    assert fresh_command("diff", "old", "old")[1].endswith("\nno change\n")
    code, out, _ = fresh_command("diff", "old", "old", "--old-stack=b", "--new-stack=c")
    assert (code, out.splitlines()[-1]) == (0, "no regression (1 fixed)")
    for args, words in [
        (["d2"], "no stack is in both"),
        (["new", "--new-stack=z"], "no stack 'z'"),
    ]:
        code, _, error = fresh_command("diff", "old", *args)
        assert (code, words in error) == (2, True)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("run.json", "{"),
        ("run.json", '{"kconform": "9", "format": 9}'),
        ("run.json", '{"kconform": "0", "format": 1}'),
        ("run.json", '{"kconform": "0", "format": 1, "stacks": []}'),
        ("run.json", '{"kconform": "0", "format": 1, "stacks": [3]}'),
        ("results.jsonl", "[]\n"),
        ("results.jsonl", "not json\n"),
    ],
)
def test_bad_input_gets_one_line(diff, fresh_command, tmp_path, name, content):
    diff([], [])
    (tmp_path / "new" / name).write_text(content)
    for args in (
        ["diff", "old", "new"],
        ["diff", "absent", "old"],
        ["report", "new", "--report-dir=x"],
    ):
        code, out, error = fresh_command(*args)
        assert (code, out, error.count("\n")) == (2, "", 1)
