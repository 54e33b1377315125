"""The mutation benchmark: mutants are caught, stay in their own check, and die for a reason."""

import json
from collections import Counter
from dataclasses import replace

import pytest

from kconform.checking.checker import Checked
from kconform.core.finding import Finding, Kind, Stage
from kconform.core.paths import ROOT
from kconform.core.reason import Reason, Why
from kconform.core.result import Status, Verdict
from kconform.routes import ROUTES
from scripts.mutants.mutant import ROUTE_NAMES, catalogue
from scripts.mutants.plugin import Hunt
from scripts.mutants.run_folder import RunFolder
from scripts.mutants.scores import Score, scored, shares
from scripts.mutants.trials import Bench, Fate, Run, Trial, Watched, fate_of

pytestmark = pytest.mark.xdist_group("mutants")

MUTANTS = catalogue()
LEAKY = MUTANTS["onnx-leaky-slope-lost"]


@pytest.fixture
def checker(real_checker, monkeypatch):
    """Its workers can import the mutants' driver, wherever they were started."""
    run = real_checker.pool.run
    # A worker that is started by a check is forked, and so saves its imports.
    real_checker.check(LEAKY.witness, ROUTES["onnx"])

    def with_scripts(check, record=False):
        real_checker.pool.ask("site:addsitedir", {"sitedir": str(ROOT)})
        return run(check, record)

    monkeypatch.setattr(real_checker.pool, "run", with_scripts)
    return real_checker


def hunt_for(mutants, path):
    folder = RunFolder(path)
    folder.plan(mutants)
    hunt = Hunt(folder)
    hunt.route = mutants[0].route
    return hunt, folder


@pytest.mark.parametrize(
    "name",
    [
        "onnx-leaky-slope-lost",
        "litert-softmax-temperature-lost",
        "coreml-conv-bias-lost",
        "openvino-concatenation-reversed",
    ],
)
def test_a_mutant_is_caught_and_leaks_into_no_later_check(checker, tmp_path, name):
    mutant = MUTANTS[name]
    case, route = replace(mutant.witness, path=str(tmp_path / "case.py")), ROUTES[mutant.route]
    hunt, folder = hunt_for([mutant], tmp_path)
    seen = hunt.check(checker, case, route, checker.default_device(route))
    assert [trial.fate for trial in folder.trials()] == [Fate.CAUGHT]
    # The worker that ran the mutant last still has this model's conversion.
    for result in (seen, checker.confirmed(case, route)):
        assert result.verdict.aspects[Kind.VALUES] is Status.PASS
        assert not result.verdict.new
    later = hunt.check(checker, mutant.witness, route, checker.default_device(route))
    assert later.verdict.status is Status.SKIPPED


def test_only_a_mutant_whose_condition_is_met_gets_a_trial(checker, make_case, tmp_path):
    # Its slope is the one that the mutant plants.
    case = make_case("""
    def build():
        x = keras.Input((8,))
        return keras.Model(x, layers.LeakyReLU(0.01)(x))
    """)
    mutants = [LEAKY, MUTANTS["onnx-pixel-shuffle-order"]]
    hunt, folder = hunt_for(mutants, tmp_path)
    for _ in range(2):
        hunt.check(checker, case, ROUTES["onnx"], "cpu")
    assert [score.why_alive for score in scored(mutants, folder.trials())["open"]] == [
        "met in 1 check: values stayed within the allowance (1)",
        "condition never met",
    ]


def watched(verdict, error=None):
    before_triage = replace(verdict, findings=[replace(f, known=None) for f in verdict.findings])
    result = Checked("case", "family", (), "onnx", "cpu", verdict)
    return Watched(result, {(LEAKY.witness, None): Run(before_triage, {LEAKY.name: error})})


PASSED = Verdict(aspects={Kind.VALUES: Status.PASS})
WRONG = Finding(Kind.VALUES, Stage.COMPARE, "wrong")
RENAMED = Finding(Kind.NAMES, Stage.COMPARE, "renamed", known="renames")


@pytest.mark.parametrize(
    ("mutated", "fate", "known"),
    [
        (watched(Verdict((WRONG,))), Fate.CAUGHT, ()),
        (watched(replace(PASSED, findings=(RENAMED,))), Fate.WITHIN, ()),
        (watched(Verdict((RENAMED, replace(WRONG, known="old")))), Fate.EXCUSED, ("old",)),
        (watched(Verdict.inconclusive(Reason.of(Why.BLIND))), Fate.INCONCLUSIVE, ()),
        (watched(Verdict((WRONG,)), error="Traceback"), Fate.BROKEN, ()),
    ],
)
def test_fates_are_told_apart(mutated, fate, known):
    assert fate_of(LEAKY, watched(PASSED), mutated)[::2] == (fate, known)


def test_a_red_check_catches_nothing_and_does_not_fail_its_test(tmp_path, monkeypatch):
    monkeypatch.setattr(Bench, "watch", lambda *_, **__: watched(Verdict((WRONG,))))
    hunt, folder = hunt_for([LEAKY], tmp_path)
    assert not hunt.check(None, LEAKY.witness, ROUTES["onnx"], "cpu").verdict.new
    assert [trial.fate for trial in folder.trials()] == [Fate.RED]
    assert not folder.is_caught(LEAKY)


def test_a_survivor_names_the_issue_that_excused_it():
    score = Score(LEAKY, [Trial(LEAKY.name, Fate.EXCUSED, "family", "case", "cpu", "", ("old",))])
    line = json.loads(json.dumps(score.to_json()))
    assert line["why_alive"] == "met in 1 check: excused by known issue old (1)"
    assert shares([score])["all"] == {"caught": 0, "of": 1}


def test_ten_mutants_from_all_routes_are_kept_aside_and_run_only_on_request():
    every = catalogue(aside=True).values()
    aside = Counter(each.route for each in every if each.aside)
    described = all(each.summary and each.origin for each in every)
    assert set(aside) == set(ROUTE_NAMES)
    assert aside.total() == 10
    assert not any(each.aside for each in MUTANTS.values())
    assert described
