"""An entry is held to its own witness, and a slip in it is named."""

from dataclasses import replace

import pytest

from kconform.checking.diagnosis.diagnose import diagnose
from kconform.checking.slips import find_slip
from kconform.checking.witness import is_fixed_in, issues_for, why_not_cured
from kconform.core.case import Case
from kconform.core.patterns import Pattern
from kconform.core.reason import Why
from kconform.core.result import Remedied
from kconform.core.sites import Site
from kconform.routes import ROUTES
from scripted import CHECK, JUDGED, MODEL, RIGHT, Script, broke, doubted, issue, skipped, wrong

RECORDED = issue("A", remedy="mend_a", witness=MODEL, gives={"any": ((3,),)})
STRAY = issue("B", remedy="mend_b")
FURTHER = replace(CHECK, route=ROUTES["onnx_export"])
DENSE = Pattern(("layers.Dense",))


def held(issues, answers, check=CHECK, **more):
    adapted, unrecorded = issues_for(check, issues, answers["plain"])
    verdict = diagnose(check, adapted, Script(answers, **more)).verdict
    notes = [unrecorded[finding] for finding in verdict.new if finding in unrecorded]
    return [f.known for f in verdict.findings], [f.known for f in verdict.behind], notes


def test_a_witness_that_gives_what_is_recorded_is_known():
    assert held([RECORDED], {"plain": wrong(given=["3"]), "remedy A": RIGHT}) == (["A"], [], [])


def test_on_its_first_route_no_entry_excuses_other_values():
    notes = ["these are not the wrong values that A records"]
    assert held([RECORDED, STRAY], {"plain": wrong(given=["4"])}) == ([None], [], notes)


def test_another_model_is_not_held_to_those_values():
    other = replace(CHECK, case=Case("other", ""))
    assert held([RECORDED], {"plain": wrong(given=["4"]), "remedy A": RIGHT}, other)[0] == ["A"]


def test_on_a_further_route_another_fault_may_lie_in_front():
    answers = {
        "plain": wrong("y is stray", given=["4"]),
        "remedy B": wrong(given=["3"]),
        "remedy B, remedy A": RIGHT,
    }
    assert held([RECORDED, STRAY], answers, FURTHER) == (["B"], ["A"], [])


@pytest.mark.parametrize("kind", ["values", "shape"])
def test_on_a_further_route_the_entry_cannot_excuse_what_it_does_not_record(kind):
    entry = replace(RECORDED, kinds=issue("A", kind).kinds)
    plain = wrong(kind=kind, given=["4"])
    plain = replace(plain, findings=(replace(plain.findings[0], actual=(4,)),))
    notes = ["these are not the wrong values that A records"]
    assert held([entry], {"plain": plain}, FURTHER) == ([None], [], notes)


@pytest.mark.parametrize(("listed", "known"), [({"cases": (MODEL,)}, "A"), ({}, None)])
def test_an_operator_inside_a_custom_layer_is_known_only_in_a_listed_file(listed, known):
    entry = issue("A", trace=None, operator=DENSE, **listed)
    assert held([entry], {"plain": wrong()}, sites=(Site("0", "Own", {}),))[0] == [known]


@pytest.mark.parametrize(
    ("verdict", "fixed"),
    [(RIGHT, True), (doubted(), False), (broke("no"), False), (skipped(Why.FELL_BACK), False)],
)
def test_a_witness_that_could_not_show_its_fault_is_not_fixed(verdict, fixed):
    assert is_fixed_in(RECORDED, verdict) == fixed


def test_a_witness_must_conform_with_its_remedy():
    def problem(remedied):
        return why_not_cured(RECORDED, replace(wrong(), remedied=remedied))

    assert problem(Remedied(("mend_a",), JUDGED)) is None
    assert problem(Remedied(("mend_a",), {}, skipped(Why.FELL_BACK).reason)) is None
    assert "did not get its remedy" in problem(Remedied(("mend_b",), JUDGED))
    assert "does not conform" in problem(Remedied(("mend_a",), doubted().aspects))


TRACE = [
    Site("0", "Cast", {"dtype": "float32"}),
    Site("1", "FloorDiv", {"dtype": "int32", "rank": 2}, ("0",)),
    Site("2", "Abs", {}),
]


def floor_div(when=(), after=None):
    return {"trace": Pattern(("FloorDiv",), (tuple(when),), after)}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (
            floor_div([("dtpye", ("int32",))]),
            '`when.dtpye = "int32"`, and its FloorDiv has no such fact (the nearest is dtype)',
        ),
        (floor_div([("rank", ("2",))]), '`when.rank = "2"`, and its FloorDiv has `rank = 2`'),
        (
            {"trace": Pattern(("floordiv",))},
            '`trace = "floordiv"`, and the witness has no such op (the nearest is FloorDiv)',
        ),
        (
            floor_div(after=Pattern(("cast",))),
            '`after.trace = "cast"`, and the witness has no such',
        ),
        (floor_div(after=Pattern(("Abs",))), '`after.trace = "Abs"`, and none feeds its FloorDiv'),
        ({"model": (("from", ("functional",)),)}, '`model.from = "functional"`, and the witness'),
        ({"kind": "dtype"}, '`kind = "dtype"`, and the finding has values'),
        ({"stage": "run"}, '`stage = "run"`, and the finding has compare'),
        ({"detail": "y is of$"}, "does not match `detail = 'y is of$'`"),
        ({"trace": None, "operator": Pattern(("layers.dense",))}, "(the nearest is layers.Dense)"),
        (
            {"trace": None, "operator": Pattern(DENSE.ops, ((("units", (3,)),),))},
            "`when.units = 3`, and its layers.Dense has `units = 2`",
        ),
        (floor_div([("rank", (2,))]), None),
        ({"trace": None, "operator": DENSE}, None),
    ],
)
def test_the_key_that_keeps_an_entry_from_its_witness_is_named_with_its_value(fields, words):
    entry = issue("mine", witness=MODEL, **fields)
    described = {"facts": {"form": "functional"}, "sites": (Site("0", DENSE.ops[0], {"units": 2}),)}
    diagnosis = diagnose(CHECK, [], Script({"plain": wrong()}, **described))
    slip = find_slip(entry, MODEL, CHECK.route, diagnosis, lambda case, pattern: TRACE)
    assert slip is None if words is None else words in slip
