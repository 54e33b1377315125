"""Each decision of `diagnose`, on scripted verdicts."""

from dataclasses import replace

import pytest

from kconform.checking.diagnosis.diagnose import MOST_RUNS, diagnose
from kconform.checking.diagnosis.evidence import Evidence, Outcome
from kconform.checking.diagnosis.runner import CachedRunner
from kconform.core.finding import After, Kind, Stage
from kconform.core.patterns import Pattern
from kconform.core.reason import Reason, Why
from kconform.core.reply import Lookup, Reply
from kconform.core.result import Margin, Status
from kconform.core.sites import Site
from kconform.routes import ROUTES
from scripted import CHECK, RIGHT, Script, broke, doubted, gave_out, issue, name_of, skipped, wrong

CUT_ONLY, MENDABLE = issue("A"), issue("A", remedy="mend_a")
PREDICTED = issue("A", remedy="mend_a", prediction="saturates")
REFUSES_A = issue("A", "error", detail="no A", remedy="mend_a")
REFUSES_B = issue("B", "error", detail="no B", remedy="mend_b")
TIMEOUT = broke("the worker gave no answer", "timeout", "run")


def diagnosed(issues, answers, **more):
    return diagnose(CHECK, issues, Script(answers, **more))


def evidence(diagnosis):
    return [(attempt.issue.id, attempt.evidence) for attempt in diagnosis.attempts]


def known(findings):
    return [finding.known for finding in findings]


def test_a_right_model_is_run_once_and_nothing_is_tried():
    script = Script({"plain": RIGHT})
    diagnosis = diagnose(CHECK, [MENDABLE], script)
    assert (diagnosis.verdict, diagnosis.attempts, script.asked) == (RIGHT, (), ["plain"])


@pytest.mark.parametrize(
    ("entry", "more"),
    [
        (issue("A", "dtype"), {}),
        (issue("A", stage="load"), {}),
        (issue("A", detail="other words"), {}),
        (issue("A", model=(("form", ("subclassed",)),)), {"facts": {"form": "functional"}}),
        (issue("A"), {"absent": ["A"]}),
    ],
    ids=["kind", "stage", "detail", "model", "ops"],
)
def test_an_issue_that_does_not_match_is_no_suspect(entry, more):
    diagnosis = diagnosed([entry], {"plain": wrong()}, **more)
    assert (diagnosis.attempts, diagnosis.unexplained) == ((), wrong().findings)


def test_a_remedy_proves_its_issue_and_gives_the_whole_model():
    diagnosis = diagnosed([MENDABLE], {"plain": wrong(), "remedy A": RIGHT})
    [cause] = diagnosis.causes
    assert (cause.outcome, cause.evidence) == (Outcome.PROVED, Evidence.GONE_WITH_REMEDY)
    assert (cause.layers, diagnosis.suspects) == (("a (layers.A)",), {"layers.A"})
    assert (diagnosis.remedies, diagnosis.remedied.plain) == (("mend_a",), RIGHT)
    assert diagnosis.plain == wrong() and not diagnosis.unexplained
    assert known(diagnosis.verdict.findings) == ["A"] and diagnosis.verdict.status is Status.FAIL


@pytest.mark.parametrize("rest", [RIGHT, skipped(Why.NOTHING_LEFT), skipped(Why.FELL_BACK)])
def test_without_a_remedy_a_cut_proves_it_and_gives_no_whole_model(rest):
    diagnosis = diagnosed([CUT_ONLY], {"plain": wrong(), "cut A": rest})
    assert evidence(diagnosis) == [("A", Evidence.GONE_WITH_CUT)]
    assert diagnosis.remedied is None and not diagnosis.unexplained


def test_an_issue_about_keras_operators_has_its_nodes_cut_out():
    entry = issue("A", trace=None, operator=Pattern(("layers.Dense",)))
    sites = (Site("0", "layers.Dense", {}), Site("1", "ops.sin", {}))
    diagnosis = diagnosed([entry], {"plain": wrong(), "cut node 0": RIGHT}, sites=sites)
    assert evidence(diagnosis) == [("A", Evidence.GONE_WITH_CUT)]
    assert diagnosis.suspects == {"layers.Dense"}


@pytest.mark.parametrize(
    ("left", "expected"), [(1, Evidence.GONE_WITH_CUT), (2, Evidence.STAYED), (0, Evidence.STAYED)]
)
def test_only_ops_that_a_remedy_missed_are_cut_out_after_it(left, expected):
    """Of two ops, it leaves both if it only wraps them, and then the finding has another cause."""
    answers = {"plain": wrong(), "remedy A": wrong(), "remedy A, cut A": RIGHT}
    lookups = {"A in plain": Lookup(((),) * 2), "A in remedy A": Lookup(((),) * left)}
    diagnosis = diagnosed([MENDABLE], answers, lookups=lookups)
    assert evidence(diagnosis)[-1] == ("A", expected)
    assert bool(diagnosis.unexplained) == (expected is Evidence.STAYED)


@pytest.mark.parametrize(("entry", "rerun"), [(MENDABLE, "remedy A"), (CUT_ONLY, "cut A")])
class TestWhatTheRerunOfWrongValuesShows:
    def test_the_same_finding_refutes(self, entry, rerun):
        diagnosis = diagnosed([entry], {"plain": wrong(), rerun: wrong()})
        assert evidence(diagnosis) == [("A", Evidence.STAYED)]
        assert diagnosis.unexplained == wrong().findings

    def test_another_finding_refutes_and_is_reported(self, entry, rerun):
        diagnosis = diagnosed([entry], {"plain": wrong(), rerun: wrong("y is less off")})
        assert evidence(diagnosis) == [("A", Evidence.NEW_IN_RERUN)]
        after = After.REMEDY if entry.remedy else After.CUT
        assert [finding.after for finding in diagnosis.unexplained] == [None, after]
        assert name_of(diagnosis.smallest_unexplained) == rerun

    @pytest.mark.parametrize(
        "answer",
        [
            doubted(Why.BLIND),
            doubted(Why.OTHER),
            gave_out(Why.OUT_OF_MEMORY),
            gave_out(Why.KILLED),
            gave_out(Why.WORKER_LOST),
            skipped(Why.UNSUPPORTED),
            skipped(Why.NOT_APPLICABLE),
            TIMEOUT,
            Reply(RIGHT, reached=Stage.LOAD),
        ],
    )
    def test_one_that_could_not_tell_excuses_nothing(self, entry, rerun, answer):
        diagnosis = diagnosed([entry], {"plain": wrong(), rerun: answer, "cut A": answer})
        assert {attempt.outcome for attempt in diagnosis.attempts} == {Outcome.UNDECIDED}
        assert diagnosis.unexplained[0] == wrong().findings[0] and not diagnosis.causes
        assert "A may be the cause, but" in diagnosis.verdict.notes[0]


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (RIGHT, Outcome.PROVED),
        # The refusal is gone, whatever the values are worth.
        (doubted(), Outcome.PROVED),
        (Reply(skipped(Why.NOT_APPLICABLE), reached=Stage.LOAD), Outcome.UNDECIDED),
        (gave_out(Why.OUT_OF_MEMORY), Outcome.UNDECIDED),
        (gave_out(Why.KILLED), Outcome.UNDECIDED),
        (TIMEOUT, Outcome.UNDECIDED),
        (broke("it does not even convert", stage="convert"), Outcome.UNDECIDED),
    ],
)
def test_a_refusal_is_gone_only_if_the_rerun_got_past_it(answer, outcome):
    answers = {"plain": broke("no A"), "remedy A": answer, "cut A": wrong()}
    assert diagnosed([REFUSES_A], answers).attempts[0].outcome is outcome


@pytest.mark.parametrize(("answer", "cut"), [(doubted(), True), (gave_out(Why.KILLED), False)])
def test_a_cut_decides_where_the_remedied_model_is_inconclusive(answer, cut):
    diagnosis = diagnosed([MENDABLE], {"plain": wrong(), "remedy A": answer, "cut A": RIGHT})
    assert [cause.evidence for cause in diagnosis.causes] == [Evidence.GONE_WITH_CUT] * cut
    assert "values were not judged" in str(diagnosis.verdict.remedied)


@pytest.mark.parametrize("second", [wrong(), broke("no C"), broke("boom", stage="run")])
def test_what_a_remedy_lets_through_after_a_refusal_is_a_second_fault(second):
    diagnosis = diagnosed([REFUSES_A], {"plain": broke("no A"), "remedy A": second})
    assert known(diagnosis.verdict.findings) == ["A", None]
    assert diagnosis.unexplained == (replace(second.findings[0], after=After.REMEDY),)
    assert diagnosis.unexplained[0].text.startswith("with a known issue remedied: ")


def test_what_a_cut_leaves_after_a_refusal_refutes_it():
    entry = replace(REFUSES_A, remedy=None)
    diagnosis = diagnosed([entry], {"plain": broke("no A"), "cut A": wrong()})
    assert known(diagnosis.verdict.findings) == [None, None]


@pytest.mark.parametrize(
    ("outputs", "proved"), [(("z",), True), (("z", "y"), False), (("an operand of A",), False)]
)
def test_a_doubt_about_another_output_of_the_model_is_none_about_the_finding(outputs, proved):
    answers = {"plain": wrong("y is off"), "cut A": replace(doubted(), doubted=outputs)}
    assert bool(diagnosed([CUT_ONLY], answers, outputs=("y", "z")).causes) == proved


@pytest.mark.parametrize(
    ("route", "at_its_ops", "proved"),
    [("onnx_int8", wrong(), True), ("onnx_int8", RIGHT, False), ("onnx", wrong(), False)],
)
def test_where_quantization_is_too_coarse_the_fault_must_show_at_its_ops(route, at_its_ops, proved):
    coarse = replace(doubted(), doubted=("y",))
    answers = {"plain": wrong(), "cut A": coarse, "end A": at_its_ops, "end A, cut A": RIGHT}
    script = Script(answers, outputs=("y",))
    diagnosis = diagnose(replace(CHECK, route=ROUTES[route]), [CUT_ONLY], script)
    assert [cause.evidence for cause in diagnosis.causes] == [Evidence.SHOWN_AT_ITS_OPS] * proved


def test_faults_come_off_one_by_one():
    answers = {
        "plain": broke("no A"),
        "remedy A": broke("no B"),
        "remedy A, remedy B": wrong(),
        "remedy A, remedy B, cut C": RIGHT,
    }
    diagnosis = diagnosed([issue("C"), REFUSES_B, REFUSES_A], answers)
    assert (known(diagnosis.verdict.findings), known(diagnosis.verdict.behind)) == (
        ["A"],
        ["B", "C"],
    )
    assert diagnosis.remedies == ("mend_a", "mend_b")
    assert str(diagnosis.verdict.remedied) == "with mend_a, mend_b, values do not pass"
    assert name_of(diagnosis.cleared) == "remedy A, remedy B, cut C"


@pytest.mark.parametrize(("last", "proved"), [(RIGHT, True), (doubted(), False)])
def test_wrong_values_need_a_judgement_behind_the_refusal_of_their_rerun(last, proved):
    answers = {"plain": wrong(), "remedy A": broke("no B"), "remedy A, remedy B": last}
    answers["cut A"] = wrong()
    assert bool(diagnosed([MENDABLE, REFUSES_B], answers).causes) == proved


def test_wrong_values_that_a_refusal_only_hid_prove_the_next_suspect():
    answers = {
        "plain": wrong(),
        "remedy A": broke("no B"),
        "remedy A, remedy B": wrong(),
        "remedy A, remedy B, remedy C": RIGHT,
        "remedy C": RIGHT,
    }
    diagnosis = diagnosed([MENDABLE, REFUSES_B, issue("C", remedy="mend_c")], answers)
    assert evidence(diagnosis) == [("A", Evidence.CAME_BACK), ("C", Evidence.GONE_WITH_REMEDY)]
    assert (diagnosis.remedies, diagnosis.verdict.behind) == (("mend_c",), ())


def test_a_refuted_or_undecided_suspect_leaves_nothing_beside_the_true_cause():
    issues = [issue(op, remedy=f"mend_{op}") for op in "ABC"]
    answers = {"plain": wrong(), "remedy A": wrong(), "remedy B": TIMEOUT, "remedy C": RIGHT}
    diagnosis = diagnosed(issues, answers)
    assert [attempt.outcome.name for attempt in diagnosis.attempts] == [
        "REFUTED",
        "UNDECIDED",
        "PROVED",
    ]
    assert (known(diagnosis.verdict.findings), diagnosis.verdict.notes) == (["C"], ())
    assert diagnosis.remedies == ("mend_C",)


def test_suspects_with_a_remedy_go_first():
    script = Script({"plain": wrong(), "remedy B": RIGHT})
    diagnose(CHECK, [CUT_ONLY, issue("B", remedy="mend_b")], script)
    assert script.asked == ["plain", "remedy B"]


def test_two_findings_share_a_rerun_and_each_gets_its_cause():
    script = Script({"plain": wrong("y is off", "z is off"), "remedy A": RIGHT})
    diagnosis = diagnose(CHECK, [MENDABLE], script)
    assert (known(diagnosis.verdict.findings), script.asked) == (["A", "A"], ["plain", "remedy A"])


def test_a_remedy_that_does_not_fit_falls_back_on_a_cut():
    answers = {"plain": wrong(), "remedy A": skipped(Why.CANNOT_CHANGE), "cut A": RIGHT}
    diagnosis = diagnosed([MENDABLE], answers)
    assert evidence(diagnosis) == [
        ("A", Evidence.REMEDY_DOES_NOT_FIT),
        ("A", Evidence.GONE_WITH_CUT),
    ]
    assert diagnosis.remedied is None


def test_a_cut_that_does_not_fit_decides_nothing():
    diagnosis = diagnosed([CUT_ONLY], {"plain": wrong(), "cut A": skipped(Why.CANNOT_CHANGE)})
    assert evidence(diagnosis) == [("A", Evidence.RERUN_GAVE_OUT)]
    assert "the trace could not be changed" in diagnosis.verdict.notes[0]


def test_the_ops_that_a_remedy_leaves_are_cut_out_if_a_signature_vouches_for_them():
    answers = {"plain": broke("no A"), "remedy A": broke("no A"), "cut A": RIGHT}
    assert evidence(diagnosed([REFUSES_A], answers))[-1] == ("A", Evidence.GONE_WITH_CUT)


def test_a_remedy_that_changes_the_values_in_tensorflow_is_not_used():
    spoiled = wrong("y is spoiled")
    answers = {"plain": wrong(), "remedy A": spoiled, "TensorFlow: remedy A": spoiled}
    diagnosis = diagnosed([MENDABLE], answers | {"cut A": RIGHT})
    assert (diagnosis.causes[0].evidence, diagnosis.remedied) == (Evidence.GONE_WITH_CUT, None)
    assert diagnosis.verdict.notes == (
        "mend_a does not keep this model's values, and was not used",
    )


def test_two_remedies_that_undo_each_other_do_not_take_turns():
    chain = ["remedy A", "remedy B"] * 2
    names = [", ".join(chain[:length]) for length in range(1, 5)]
    answers = dict(zip(names, [broke("no B"), broke("no A")] * 2, strict=True))
    answers |= {"plain": broke("no A"), f"{names[-1]}, cut A": RIGHT}
    there = Lookup(((),))
    script = Script(answers, lookups={f"{op} in {name}": there for op in "AB" for name in names})
    assert not diagnose(CHECK, [REFUSES_A, REFUSES_B], script).unexplained
    assert len(script.asked) == 6


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (RIGHT, Evidence.GONE_WITH_REMEDY),
        (wrong("y is otherwise off"), Evidence.NOT_AS_PREDICTED),
        (doubted(), Evidence.PREDICTION_NOT_JUDGED),
        (gave_out(Why.OUT_OF_MEMORY), Evidence.PREDICTION_NOT_JUDGED),
        (skipped(Why.CANNOT_CHANGE), Evidence.PREDICTION_NOT_JUDGED),
        (TIMEOUT, Evidence.PREDICTION_NOT_JUDGED),
    ],
)
def test_an_issue_with_a_prediction_must_also_give_the_predicted_values(answer, expected):
    diagnosis = diagnosed([PREDICTED], {"plain": wrong(), "remedy A": RIGHT, "predict A": answer})
    assert evidence(diagnosis) == [("A", expected)]
    assert bool(diagnosis.verdict.notes) == bool(diagnosis.unexplained) == (answer is not RIGHT)
    # The remedied model is right, whatever made the plain one wrong.
    assert diagnosis.remedied.plain == RIGHT


@pytest.mark.parametrize(("both", "proved"), [(RIGHT, True), (wrong("y is otherwise off"), False)])
def test_two_faults_in_the_same_ops_are_predicted_together(both, proved):
    nothing_left = skipped(Why.NOTHING_LEFT)
    answers = {
        "plain": wrong(),
        "remedy A": wrong("y is less off"),
        "remedy A, cut B": nothing_left,
        "remedy A, predict B": RIGHT,
        "cut B, predict A": nothing_left,
        "predict A, predict B": both,
        "cut A": wrong(),
        "cut B": wrong(),
    }
    diagnosis = diagnosed([PREDICTED, issue("B", prediction="in_float32")], answers)
    assert bool(diagnosis.causes) == proved


@pytest.mark.parametrize(("both", "proved"), [(RIGHT, True), (wrong("y is otherwise off"), False)])
def test_a_fault_of_later_calls_is_predicted_with_the_one_that_hides_it(both, proved):
    answers = {
        "plain": wrong(),
        "remedy A": RIGHT,
        "predict A": wrong("y is off in call 2"),
        "predict A, predict B": both,
    }
    later = issue("B", detail="in call 2", prediction="forgets_state")
    assert bool(diagnosed([PREDICTED, later], answers).causes) == proved


@pytest.mark.parametrize(("allowance", "proved"), [(0.1, True), (0.3, False)])
def test_an_output_in_doubt_decides_only_if_it_would_have_shown_that_error(allowance, proved):
    first = Reply(replace(wrong(), margins=(Margin("y", 0.2, 0.1),)), outputs=("y",))
    rerun = replace(doubted(), doubted=("y",), margins=(Margin("y", 0.01, allowance),))
    diagnosis = diagnosed([issue("A")], {"plain": first, "cut A": rerun})
    assert bool(diagnosis.causes) == proved


def test_a_prediction_is_tested_without_the_models_other_faults():
    answers = {
        "plain": wrong(),
        "remedy A": wrong("y is less off"),
        "remedy A, remedy B": RIGHT,
        "remedy B, predict A": RIGHT,
    }
    assert not diagnosed([PREDICTED, issue("B", remedy="mend_b")], answers).unexplained


@pytest.mark.parametrize(("listed", "cause"), [("AB", "B"), ("A", None)])
def test_a_crash_that_stays_is_known_only_if_the_crash_of_the_rest_is(listed, cause):
    crash = broke("the worker was killed by SIGSEGV", "crash")
    answers = {"plain": crash, "cut A": crash, "cut A, cut B": RIGHT}
    diagnosis = diagnosed([issue(op, "crash", detail="SIGSEGV") for op in listed], answers)
    assert known(diagnosis.verdict.findings) == [cause]


@pytest.mark.parametrize(("ended", "cause"), [(wrong(kind="shape"), "A"), (RIGHT, None)])
def test_an_error_after_a_wrong_shape_is_known_only_if_the_shape_is_wrong_there(ended, cause):
    answers = {
        "plain": broke("cannot reshape", stage="run"),
        "end A": ended,
        "end A, cut A": skipped(Why.NOTHING_LEFT),
        "cut A": RIGHT,
    }
    assert known(diagnosed([issue("A", "shape")], answers).verdict.findings) == [cause]


def test_a_wrong_shape_excuses_no_name():
    script = Script({"plain": wrong(kind="names")})
    assert diagnose(CHECK, [issue("A", "shape")], script).unexplained


def test_an_issue_without_ops_goes_by_its_signature_and_needs_no_rerun():
    script = Script({"plain": wrong("outputs are renamed", kind="names")})
    diagnosis = diagnose(CHECK, [issue("A", "names", detail="renamed", trace=None)], script)
    assert (evidence(diagnosis), script.asked) == ([("A", Evidence.SIGNATURE)], ["plain"])


@pytest.mark.parametrize(
    ("remedied", "expected"),
    [(RIGHT, ["A"]), (skipped(Why.CANNOT_CHANGE), ["A"]), (broke("no A"), ["A", None])],
)
def test_the_remedy_of_an_issue_without_ops_shows_what_lies_behind_it(remedied, expected):
    answers = {"plain": broke("no A"), "remedy mend_a": remedied}
    diagnosis = diagnosed([replace(REFUSES_A, trace=None)], answers)
    assert known(diagnosis.verdict.findings) == expected
    assert (diagnosis.remedied is None) == (remedied.why is Why.CANNOT_CHANGE)


def test_a_vague_issue_excuses_nothing_and_hides_no_other():
    vague = issue("mine", "error", detail=".+", trace=None, vague=True)
    alone = diagnosed([vague], {"plain": broke("no A")})
    assert (
        alone.unexplained and "mine excuses nothing: its `detail`, '.+'" in alone.verdict.notes[0]
    )
    both = diagnosed([vague, REFUSES_A], {"plain": broke("no A"), "remedy A": RIGHT})
    assert known(both.verdict.findings) == ["A"]


def test_a_look_up_that_fails_is_said_once_and_counts_as_a_lack_of_memory():
    failed = Lookup(failure=Reason.of(Why.OUT_OF_MEMORY))
    lookups = {"A in plain": failed, "B in plain": failed}
    runner = CachedRunner(Script({"plain": wrong()}, lookups=lookups))
    diagnosis = diagnose(CHECK, [CUT_ONLY, issue("B")], runner)
    assert {attempt.outcome for attempt in diagnosis.attempts} == {Outcome.UNDECIDED}
    [note] = diagnosis.verdict.notes
    assert note.endswith("ran out of memory") and runner.lacked_memory


def test_a_fault_in_every_model_ends_the_search_after_so_many_conversions():
    class AlwaysWrong(dict):
        def __missing__(self, name):
            return wrong(f"y is off in {name}")

    script = Script(AlwaysWrong())
    diagnosis = diagnose(CHECK, [issue(op) for op in "ABCDEF"], script)
    assert len(script.asked) == len(set(script.asked)) == MOST_RUNS
    assert diagnosis.unexplained and "not every known issue was tried" in diagnosis.verdict.notes[0]


@pytest.mark.parametrize(("remedy", "as_exported"), [("mend_a", True), ("inference_mode", False)])
def test_a_variation_starts_from_the_trace_that_its_route_converts(remedy, as_exported):
    check = replace(CHECK, route=ROUTES["saved_model"])
    script = Script({"plain": wrong(), "remedy A": RIGHT})
    diagnosis = diagnose(check, [issue("A", remedy=remedy)], script)
    assert diagnosis.remedied.case.as_exported == as_exported


def test_a_cut_keeps_only_the_batch_of_its_finding_and_a_remedy_keeps_all():
    [finding] = wrong().findings
    in_batch_3 = replace(
        wrong(), findings=(replace(finding, locus=replace(finding.locus, batch=3)),)
    )
    answers = {"plain": in_batch_3, "cut A": RIGHT, "remedy A": RIGHT}
    batches = [diagnosed([each], answers).cleared.setup.batch for each in (CUT_ONLY, MENDABLE)]
    assert batches == [3, None]


def test_a_changed_trace_has_no_names_so_its_values_stand_in():
    entry, plain = issue("A", "names"), wrong(kind="names")
    outcomes = [
        diagnosed([entry], {"plain": plain, "cut A": rest}).attempts[0].outcome
        for rest in (RIGHT, doubted())
    ]
    assert Kind.NAMES not in RIGHT.aspects and outcomes == [Outcome.PROVED, Outcome.UNDECIDED]


@pytest.mark.parametrize("rest", [RIGHT, skipped(Why.NOTHING_LEFT)])
@pytest.mark.parametrize(("missed", "cause"), [("z", "A"), ("y", None), ("other", None)])
def test_a_prediction_may_miss_only_on_an_output_with_a_finding_of_its_own(rest, missed, cause):
    compared = (Margin("y", 0.0, 0.1),)
    answers = {
        "plain": wrong("y is off", "z is too short"),
        "cut A": rest,
        "predict A": replace(wrong(f"{missed} is not as predicted"), margins=compared),
    }
    diagnosis = diagnosed([issue("A", detail="is off", prediction="saturates")], answers)
    assert known(diagnosis.verdict.findings) == [cause, None]
