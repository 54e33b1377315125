"""What is left of a finding that a new worker does not show again."""

from dataclasses import replace

from kconform.checking.repetition import after_repeating, needs_repeating
from kconform.core.finding import Kind
from kconform.core.reason import Why
from kconform.core.result import Remedied, Status
from scripted import JUDGED, RIGHT, broke, wrong


def as_known(verdict):
    return replace(verdict, findings=tuple(replace(f, known="A") for f in verdict.findings))


def beside(known, new):
    return replace(new, findings=(*known.findings, *new.findings))


def test_only_a_new_finding_other_than_an_exception_is_repeated():
    verdicts = [wrong(), broke("SIGSEGV", "crash"), broke("no A"), as_known(wrong()), RIGHT]
    assert list(map(needs_repeating, verdicts)) == [True, True, False, False, False]


def test_stray_values_repeat_though_they_differ():
    assert after_repeating(wrong("y is 3"), wrong("y is 7")) == wrong("y is 7")


def test_one_that_does_not_repeat_is_no_pass():
    verdict = after_repeating(wrong(), RIGHT)
    assert (verdict.status, verdict.why) == (Status.INCONCLUSIVE, Why.NOT_REPEATED)


def test_a_known_finding_does_not_erase_it():
    renamed = as_known(wrong("outputs are renamed", kind="names"))
    verdict = after_repeating(beside(renamed, wrong()), renamed)
    assert verdict.findings == renamed.findings and "y is off" in verdict.reason.text
    assert verdict.aspects == {Kind.NAMES: Status.FAIL, Kind.VALUES: Status.INCONCLUSIVE}


def test_known_wrong_values_in_another_output_do_not_erase_it():
    known = replace(as_known(wrong("z is off")), remedied=Remedied(("mend_a",), JUDGED))
    verdict = after_repeating(beside(known, wrong()), known)
    assert (verdict.why, verdict.aspects[Kind.VALUES]) == (Why.NOT_REPEATED, Status.FAIL)
    assert "values were not judged" in str(verdict.remedied)
