"""Which file an export hands over, on scripted verdicts."""

from dataclasses import replace

import pytest
from packaging.specifiers import SpecifierSet

from kconform.checking.export import export
from kconform.checking.known.issue import ShownBy
from kconform.checking.precautions import threats_to
from kconform.checking.shown_by import why_untrue
from kconform.core.patterns import Pattern
from kconform.core.reason import Reason, Why
from kconform.core.reply import Lookup
from kconform.core.result import Status
from kconform.routes import ROUTES, with_options
from scripted import CHECK, RIGHT, Script, broke, doubted, gave_out, issue, wrong

EXPORT = replace(CHECK, route=ROUTES["kconform_onnx"])
BOTH_WAYS = ("onnx", "onnx_saved_model")
REFUSES_A = issue("A", "error", detail="no A", remedy="mend_a", routes=BOTH_WAYS)
PRECAUTIONS = [issue(op, remedy=f"mend_{op}", at_risk=Pattern((op,))) for op in "AB"]


def mends(conversion):
    return [(mend.issue, mend.remedy, mend.precaution) for mend in conversion.file.mends]


def test_a_right_model_gets_no_remedy():
    made = export(EXPORT, [REFUSES_A], [], Script({"plain": RIGHT}))
    assert (str(made.file.path), mends(made), made.verdict) == ("plain/model.onnx", [], RIGHT)


def test_the_file_is_that_of_the_remedied_model():
    made = export(EXPORT, [REFUSES_A], [], Script({"plain": broke("no A"), "remedy A": RIGHT}))
    assert (str(made.file.path), mends(made)) == ("remedy A/model.onnx", [("A", "mend_a", False)])
    assert made.file.mends[0].layers == ("a (layers.A)",)
    assert (made.verdict.status, made.verdict.remedied.remedies) == (Status.PASS, ("mend_a",))


@pytest.mark.parametrize("answer", [doubted(), gave_out(Why.OUT_OF_MEMORY)])
def test_a_remedied_model_that_was_not_judged_gets_no_file_and_says_why(answer):
    made = export(EXPORT, [REFUSES_A], [], Script({"plain": broke("no A"), "remedy A": answer}))
    assert (made.file, made.verdict) == (None, answer)


@pytest.mark.parametrize(("routes", "tries"), [(BOTH_WAYS, 1), (("onnx",), 2)])
def test_a_cut_gives_no_file_and_another_way_is_tried_unless_it_has_the_fault_too(routes, tries):
    script = Script({"plain": wrong(), "cut A": RIGHT})
    made = export(EXPORT, [issue("A", routes=routes)], [], script)
    assert (made.file, made.verdict.findings[0].known) == (None, "A")
    assert script.asked.count("plain") == tries


def test_precautions_go_in_where_their_ops_are_though_the_samples_show_nothing():
    made = export(EXPORT, [], PRECAUTIONS, Script({"remedy B": RIGHT}, absent=["A"]))
    assert mends(made) == [("B", "mend_B", True)]


@pytest.mark.parametrize(("last", "written"), [(RIGHT, True), (wrong(), False)])
def test_a_precaution_that_is_in_a_remedys_way_comes_after_it_and_is_never_dropped(last, written):
    answers = {"remedy B": broke("no A"), "remedy B, remedy A": broke("no A"), "remedy A": RIGHT}
    answers |= {"remedy B, cut A": RIGHT, "plain": broke("no A"), "remedy A, remedy B": last}
    threat = replace(PRECAUTIONS[1], routes=BOTH_WAYS)
    made = export(EXPORT, [REFUSES_A], [threat], Script(answers))
    assert bool(made.file) == written
    assert not written or mends(made) == [("A", "mend_a", False), ("B", "mend_B", True)]


def test_ops_that_only_a_remedy_brings_in_get_no_precaution():
    script = Script({"remedy A": RIGHT}, lookups={"B in plain": Lookup()})
    assert mends(export(EXPORT, [], PRECAUTIONS, script)) == [("A", "mend_A", True)]


@pytest.mark.parametrize(("mode", "ids"), [("dynamic", ["A", "B"]), ("int8", ["B"])])
def test_a_calibrated_file_needs_no_precaution_against_values_outside_its_range(mode, ids):
    inputs = [(ShownBy.LARGE,), (ShownBy.REPEATED,)]
    issues = [replace(i, shown_by=shown) for i, shown in zip(PRECAUTIONS, inputs, strict=True)]
    [route] = with_options([replace(EXPORT.route, target="onnx")], {"quantize": mode})
    assert [each.id for each in threats_to(route, "cpu", issues)] == ids


@pytest.mark.parametrize(
    ("ranges", "applies"),
    [
        ({"tf2onnx": ">=1.17"}, True),
        ({"tf2onnx": ">=1.11,<1.16"}, False),
        ({"keras": ">=3"}, False),
    ],
)
def test_precautions_go_by_where_a_range_ends_and_by_the_generation_of_keras(ranges, applies):
    entry = issue("A", versions={name: SpecifierSet(text) for name, text in ranges.items()})
    assert entry.may_apply_to({"tf2onnx": "1.16.1", "keras": "2.15.0"}) == applies


@pytest.mark.parametrize(
    ("fields", "script", "words"),
    [
        ({"shown_by": (ShownBy.ANY,)}, Script({"plain": wrong()}), None),
        ({"shown_by": (ShownBy.ANY,)}, Script({"plain": RIGHT}), "makes up do not show it"),
        ({"at_risk": Pattern(("A",))}, Script({"remedy A": RIGHT}), None),
        ({"at_risk": Pattern(("A",))}, Script({}, absent=["A"]), "would not give its witness"),
        ({"at_risk": Pattern(("A",))}, Script({"remedy A": wrong()}), "still wrong"),
    ],
)
def test_an_entry_is_held_to_the_inputs_that_it_names(fields, script, words):
    why = why_untrue(issue("A", remedy="mend_a", **fields), CHECK, script)
    assert words in why if words else why is None


def test_a_precaution_that_does_not_fit_leaves_the_others_in():
    unfit = Lookup(failure=Reason.of(Why.CANNOT_CHANGE, "it takes none of its ops"))
    script = Script({"remedy B": RIGHT}, lookups={"A in remedy A": unfit})
    made = export(EXPORT, [], PRECAUTIONS, script)
    assert mends(made) == [("B", "mend_B", True)]
    assert made.verdict.notes[0].startswith("A got no precaution, since")


@pytest.mark.parametrize("code", [Why.KILLED, Why.WORKER_LOST, Why.CANNOT_CHANGE])
def test_no_file_is_written_if_the_ops_of_a_precaution_could_not_be_looked_for(code):
    script = Script({"plain": RIGHT}, lookups={"A in plain": Lookup(failure=Reason(code, "gone"))})
    made = export(EXPORT, [], PRECAUTIONS[:1], script)
    assert (made.file, made.verdict.status, made.verdict.why) == (None, Status.INCONCLUSIVE, code)
    assert "the precaution against A could not be taken: gone" in made.verdict.reason.text
