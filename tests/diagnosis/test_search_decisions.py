"""What becomes of a probe that shows a fault, on scripted verdicts."""

import json
from dataclasses import replace

import pytest

from kconform.checking.export import export
from kconform.checking.known.issue import ShownBy
from kconform.checking.search import MOST_SKIPPED, Found, marked, search
from kconform.checking.shown_by import why_untrue
from kconform.core.domain import Probe, Search, range_flags
from kconform.core.reason import Why
from kconform.core.reply import Reply
from kconform.core.result import Status
from kconform.core.route import Check
from kconform.routes import ROUTES
from scripted import CHECK, RIGHT, Script, broke, gave_out, issue, wrong

EXPORT = replace(CHECK, route=ROUTES["kconform_onnx"])
BOTH_WAYS = ("onnx", "onnx_saved_model")


def probe(seed):
    return Probe((("x", 0, 2**63 - 1),), (("x", (24, 1)),), seed=seed)


def searched(verdict):
    findings = tuple(replace(finding, searched=True) for finding in verdict.findings)
    return replace(verdict, findings=findings)


def shows(seed):
    return Reply(searched(wrong()), probes=(probe(seed),))


def test_a_fault_that_a_probe_shows_gets_its_remedy_and_the_new_file_is_searched_too():
    answers = {"plain": RIGHT, "probe 1": wrong(), "probe 1, remedy A": RIGHT}
    script = Script(answers, searches=[shows(1)])
    made = export(EXPORT, [issue("A", remedy="mend_a")], [], script)
    assert str(made.file.path) == "probe 1, remedy A/model.onnx"
    assert [each.skipped for each in script.searched] == [(), (probe(1),)]


def test_without_a_remedy_the_refusal_has_the_input_and_the_range_that_was_tried():
    answers = {"plain": RIGHT, "probe 1": searched(wrong()), "probe 1, cut A": RIGHT}
    script = Script(answers, searches=[shows(1), Reply(RIGHT, ranges=(("x", -9, 9),))])
    made = export(EXPORT, [issue("A", routes=BOTH_WAYS)], [], script)
    [finding] = made.verdict.findings
    assert (made.file, finding.known, finding.to_json()["searched"]) == (None, "A", True)
    assert finding.detail == "y is off; --range x=-9:9 rules it out"


def test_a_crash_on_a_probe_names_it_and_a_refusal_of_the_converter_does_not():
    crash, refusal = broke("died", "crash", "run"), broke("no A")
    verdict = replace(crash, findings=crash.findings + refusal.findings)
    first, second = marked(verdict, Found((probe(1),)), (("x", 0, 9),)).findings
    assert first.searched and first.detail.startswith(f"died with x from 0 to {2**63 - 1}; --range")
    assert (second.searched, second.detail) == (False, "no A")


@pytest.mark.parametrize(("verdict", "found"), [(broke("no", stage="run"), False), (wrong(), True)])
def test_a_runtime_may_refuse_an_empty_axis_but_not_be_wrong_on_it(verdict, found):
    empty = Reply(verdict, probes=(Probe(shapes=(("x", (3, 0)),)),))
    result = search(CHECK, Script({}, searches=[empty]))
    assert (bool(result.probes), result.doubt) == (found, None)


def test_an_entry_whose_ops_are_there_refuses_nothing_by_itself():
    entry = issue("A", shown_by=(ShownBy.LARGE,))
    assert export(EXPORT, [entry], [], Script({"plain": RIGHT})).file


def test_a_probe_that_keras_does_not_survive_is_left_out():
    lost = Reply(gave_out(Why.WORKER_LOST), probes=(probe(1),))
    script = Script({}, searches=[lost, shows(2)])
    assert search(CHECK, script).probes == (probe(2),)
    assert script.searched[1].skipped == (probe(1),)


@pytest.mark.parametrize("probes", [(), (probe(1),)])
def test_no_file_is_written_if_the_search_could_not_be_made(probes):
    lost = Reply(gave_out(Why.KILLED), probes=probes)
    script = Script({"plain": RIGHT}, searches=[lost] * (MOST_SKIPPED + 1))
    made = export(EXPORT, [], [], script)
    assert (made.file, made.verdict.status) == (None, Status.INCONCLUSIVE)


def test_files_that_are_each_wrong_on_another_probe_end_in_a_refusal():
    class Always(dict):
        def __missing__(self, name):
            return RIGHT

    made = export(EXPORT, [], [], Script(Always(), searches=map(shows, range(99))))
    assert made.file is None and made.verdict.findings[0].searched


@pytest.mark.parametrize(("searches", "holds"), [([shows(1)], True), ([], False)])
def test_an_entry_without_a_remedy_needs_a_probe_that_shows_it(searches, holds):
    entry = issue("A", shown_by=(ShownBy.LARGE,))
    why = why_untrue(entry, CHECK, Script({"plain": RIGHT}, searches=searches))
    assert why is None if holds else "no probe shows it" in why


def test_a_search_reaches_the_worker_with_every_digit():
    case, asked = CHECK.case.with_probes([probe(1)]), Search((probe(2),), probe(3))
    check = replace(CHECK, case=case, search=asked)
    assert Check.from_json(json.loads(json.dumps(check.to_json()))) == check


def test_a_range_is_spelled_as_the_command_line_takes_it():
    ranges = (("x", -1e6, 0.1234567891), ("", -1, 2**63 - 1), ("a b", 0, 1))
    flags = ["--range x=-1e+06:0.1234567891", f"--range=-1:{2**63 - 1}", "--range 'a b=0:1'"]
    assert list(range_flags(ranges)) == flags
