"""Which file an export hands over, on scripted verdicts."""

from dataclasses import replace

import pytest

from kconform.checking.export import export
from kconform.core.patterns import Pattern
from kconform.core.reason import Reason, Why
from kconform.core.reply import Lookup
from kconform.core.result import Status
from kconform.toolchains.routes import ROUTES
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


def test_a_precaution_that_does_not_fit_leaves_the_others_in():
    unfit = Lookup(failure=Reason.of(Why.CANNOT_CHANGE, "it takes none of its ops"))
    script = Script({"remedy B": RIGHT}, lookups={"A in remedy A": unfit})
    made = export(EXPORT, [], PRECAUTIONS, script)
    assert mends(made) == [("B", "mend_B", True)]
    assert made.verdict.notes[0].startswith("other inputs may show A, since")


@pytest.mark.parametrize("code", [Why.KILLED, Why.WORKER_LOST, Why.CANNOT_CHANGE])
def test_no_file_is_written_if_the_ops_of_a_precaution_could_not_be_looked_for(code):
    script = Script({"plain": RIGHT}, lookups={"A in plain": Lookup(failure=Reason(code, "gone"))})
    made = export(EXPORT, [], PRECAUTIONS[:1], script)
    assert (made.file, made.verdict.status, made.verdict.why) == (None, Status.INCONCLUSIVE, code)
    assert "the precaution against A could not be taken: gone" in made.verdict.reason.text
