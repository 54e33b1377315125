"""`--op`, `--issue`, `--case` and `--fixed` in the suite itself."""

import re

import pytest

from fixtures import op_index
from kconform.core.paths import CASES
from scripts import index_ops

ISSUE = "onnx-floor-divide-truncates"


@pytest.fixture
def collected(forked_suite):
    def ids(*args):
        output = forked_suite("--collect-only", "-q", *args).output
        return set(re.findall(r"(?m)^suites/\w+\.py::(?!.*\[round)(.*)", output))

    return ids


def test_the_index_is_up_to_date():
    subjects = list(index_ops.current())
    assert [each[0] for each in subjects if index_ops.is_stale(each)] == [], "run scripts.index_ops"
    assert [each[0] for each in subjects] == list(op_index.entries())


def test_an_op_is_found_by_either_name_and_an_issue_by_its_ops(collected):
    by_op, by_name, by_issue = (
        collected(option) for option in ("--op=FloorDiv", "--op=floor_divide", f"--issue={ISSUE}")
    )
    common = {
        f"test_witness[{ISSUE}-onnx-cpu]",
        "test_pinned_case[int_floordiv_negative-onnx-cpu]",
        "test_boundaries[ops.floor_divide-rest-onnx-cpu]",
    }
    assert common <= by_name & by_op & by_issue
    # In floats, Keras writes this operator without a FloorDiv.
    assert by_name - by_op == {"test_witness[openvino-remainder-of-tiny-negative-openvino-cpu]"}
    assert not any("Dense" in test or "softplus" in test for test in by_op)
    assert all(re.search(r"onnx\w*-\w+\]$", test) for test in by_issue)
    assert f"test_witness[{ISSUE}-onnx_export-cpu]" in by_issue


def test_only_the_models_that_have_the_op_are_checked(run_suite):
    run = run_suite("--op=Erfc", "--route=concrete", "-m", "pinned or slicing")
    assert run.code == 0, run.output
    assert "gelu_exact" in (cases := {result["case"] for result in run.results})
    assert all("gelu" in (CASES / f"{case}.py").read_text() for case in cases)


def test_a_users_case_joins_the_pinned_ones(collected, tmp_path):
    (tmp_path / "from_a_report.py").write_text("def build(): ...")
    tests = collected(f"--case={tmp_path}", "--route=onnx", "-m", "pinned")
    assert {f"test_pinned_case[{n}-onnx-cpu]" for n in ("from_a_report", "gelu_exact")} <= tests


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--op=Floordiv"], "no model has the operator 'Floordiv'; the nearest are FloorDiv"),
        (["--issue=onnx-floor-divide"], f"the nearest are {ISSUE}"),
        (["--fixed=onnx-floor-divide"], f"the nearest are {ISSUE}"),
        (["--case=docs"], "docs has no case file"),
        (["--case=absent.py"], "cannot read absent.py"),
        (["--case=tests/released/case.py", "--case={tmp}/case.py"], "have the same name"),
        (["--case={tmp}/gelu_exact.py"], "has the name of one of the suite's cases"),
    ],
)
def test_a_name_that_matches_nothing_is_a_usage_error(forked_suite, tmp_path, args, words):
    for name in ("case", "gelu_exact"):
        (tmp_path / f"{name}.py").write_text("def build(): ...")
    run = forked_suite(*(arg.format(tmp=tmp_path) for arg in args))
    assert run.code == pytest.ExitCode.USAGE_ERROR and words in run.output, run.output


def test_an_entry_is_fixed_only_in_every_alternative(run_suite, tmp_path):
    entry = f"""
        [[issue]]
        id = "{{}}"
        summary = "A fault that TensorFlow itself does not have."
        routes = "concrete"
        versions.tensorflow = ">=2"
        kind = "values"
        stage = "compare"
        witness = "{CASES / "witnesses/floor_divide_signs.py"}"
        trace = {{}}
        when.dtype = ["int32", "int64"]
    """
    whole = entry.format("mine-whole", '["FloorDiv", "FloorMod"]')
    part = entry.format("mine-part", '["FloorDiv", "NoSuchOp"]')
    (tmp_path / "mine.toml").write_text(f"format = 1\n{whole}{part}")
    run = run_suite("-k", "mine-", f"--known={tmp_path / 'mine.toml'}")
    assert "fixed: mine-whole on concrete" in run.output
    assert "only in part: mine-part on concrete: no model passes with NoSuchOp" in run.output
    assert "floor_divide_signs_in_int64" in {result["case"] for result in run.results}
