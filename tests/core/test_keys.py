"""Two configurations never share an answer, an artifact or a stored failure."""

import ast
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

from kconform.core.case import Case
from kconform.core.finding import Kind, Stage
from kconform.core.paths import CASES, PACKAGE, ROOT
from kconform.core.result import Status
from kconform.core.route import Check
from kconform.report.replay import Backlog, Failure
from kconform.routes import ROUTES, with_options
from kconform.worker.job import Job
from made_reports import check


def test_a_shared_step_is_keyed_by_all_its_arguments_and_has_its_own_folder(tmp_path):
    subject, model = SimpleNamespace(shared={}, folder=tmp_path), object()

    def convert(settings, folder):
        return folder

    def shared(settings):
        job = Job(tmp_path / "scratch", lambda *args, **more: None, subject=subject)
        return job.shared_step(Stage.CONVERT, convert, settings, job.folder)

    settings = [0.5, 0.25, 1, 1.0, True, {"a": 1}, {"a": 2}, {"a": [1]}, [1], (1,), model, object()]
    folders = list(map(shared, settings))
    assert len(set(folders)) == len(settings)
    assert [shared({"a": [1]}), shared(model)] == [folders[7], folders[10]]
    with pytest.raises(TypeError, match="unhashable"):
        shared({1})


def test_one_checker_keeps_two_opsets_apart(real_checker, make_case):
    """ONNX has had CumSum since opset 11."""
    case = make_case(
        "def build():\n x = keras.Input((2,)); return keras.Model(x, ops.cumsum(x, 1))"
    )
    routes = [with_options([ROUTES["onnx"]], {"opset": n})[0] for n in (9, 17, 9)]
    results = [real_checker.confirmed(case, route) for route in routes]
    assert [each.verdict.status for each in results] == [Status.FAIL, Status.PASS, Status.FAIL]
    assert results[0].key != results[1].key


def test_an_option_reaches_only_its_own_toolchain():
    onnx, litert = with_options([ROUTES["onnx"], ROUTES["litert"]], {"opset": 13})
    assert (onnx.options, litert.options) == ((("opset", 13),), ())


def test_a_failure_is_settled_only_under_its_own_options(tmp_path):
    options = (("opset", 9),)
    backlog = Backlog(tmp_path, [Failure(Case("a", ""), "onnx", "cpu", options=options)])
    backlog.update(check("a"), 3, None)
    assert len(backlog) == 1
    backlog.update(replace(check("a"), options=options), 3, None)
    assert len(backlog) == 0


def test_the_reference_can_come_from_another_model(real_checker, make_case):
    source = "def build():\n x = keras.Input((4,)); return keras.Model(x, ops.gelu(x, {}))"
    original, converted = (make_case(source.format(approximate)) for approximate in (False, True))
    alone = Check(converted, ROUTES["concrete"], "cpu")
    assert real_checker.pool.run(alone).verdict.status is Status.PASS
    [finding] = real_checker.pool.run(replace(alone, original=original)).verdict.findings
    assert finding.kind is Kind.VALUES


def test_one_name_means_one_type():
    files = [*PACKAGE.rglob("*.py"), *(ROOT / "fixtures").rglob("*.py")]
    trees = (ast.parse(file.read_text()) for file in files if CASES not in file.parents)
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    # The public Finding was released under that name.
    assert [name for name, count in names.items() if count > 1] == ["Finding"]
