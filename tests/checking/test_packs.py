"""A pack passes only the models that would pass alone, and its own faults are findings too."""

from dataclasses import replace

import pytest

from drawn_graphs import draw
from fixtures import sweep
from fixtures.operators import CATALOGUE
from kconform.checking.packing import PACKED, gains_from_packs, in_packs
from kconform.core.finding import LABELS, Kind
from kconform.core.result import Status
from kconform.generation.graph import tensors_in
from kconform.generation.graph.merging import merged
from kconform.generation.graph_case import as_case
from kconform.plugin.packing import is_packable
from kconform.routes import ROUTES

pytestmark = pytest.mark.xdist_group("packs")


def plainest(*names, keras_2=None):
    return [as_case(sweep.plainest(CATALOGUE[n], CATALOGUE[n].plain), keras_2) for n in names]


def packed(checker, cases, route, device=None):
    return in_packs(checker, cases, route, device or route.devices[0], 8)


@pytest.mark.parametrize("name", ["saved_model", "litert", "onnx", "coreml", "openvino"])
def test_each_member_gets_the_verdict_that_it_gets_alone_but_for_names(real_checker, name):
    cases, route = plainest("layers.Dense", "layers.Conv2D", "layers.Add"), ROUTES[name]
    assert gains_from_packs(route, route.devices[0])
    packs = packed(real_checker, cases, route)
    assert (list(packs.passed), packs.failed) == (cases, [])
    for case, result in packs.passed.items():
        alone = real_checker.check(case, route)
        unnamed = {k: status for k, status in alone.verdict.aspects.items() if k not in LABELS}
        assert (result.verdict.aspects, result.ops) == (unnamed, alone.ops)
        assert [m.output for m in result.verdict.margins] == [
            m.output for m in alone.verdict.margins
        ]
        assert PACKED in result.verdict.notes


@pytest.mark.parametrize("name", ["litert", "onnx"])
def test_models_for_keras_2_pass_in_a_pack(real_checker, name):
    cases = plainest("layers.Dense", "layers.Add", "layers.BatchNormalization", keras_2=(2, 22))
    packs = packed(real_checker, cases, ROUTES[name])
    assert (list(packs.passed), packs.failed) == (cases, [])


def test_only_the_member_with_wrong_values_is_left_over(real_checker, planted):
    cases = plainest("layers.Dense", "ops.reciprocal", "layers.Conv2D")
    packs = packed(real_checker, cases, planted("saved_model", "reciprocal_does_nothing"))
    assert list(packs.passed) == cases[::2]
    assert [pack.suspects for pack in packs.failed] == [cases[1:2]]


def test_a_pack_that_crashes_is_split(real_checker, planted):
    cases = plainest("ops.sin", "layers.Dense", "layers.Conv2D", "layers.Add")
    packs = packed(real_checker, cases, planted("saved_model", "crash_at_sin_or_cos"))
    assert list(packs.passed) == cases[2:]
    assert [pack.members for pack in packs.failed] == [cases[:2]]


def test_what_a_known_issue_refuses_and_loops_are_left_out(real_checker):
    cases = plainest("ops.erf", "layers.Dense", "layers.LSTM", "layers.Conv2D")
    packs = packed(real_checker, cases, ROUTES["litert"])
    assert (list(packs.passed), packs.failed) == (cases[1::2], [])


@pytest.mark.parametrize(("device", "passed"), [("xnnpack", 1), ("cpu", 2)])
def test_a_member_that_the_delegate_leaves_does_not_pass_on_it(real_checker, device, passed):
    cases = plainest("layers.Dense", "ops.cumsum")
    packs = packed(real_checker, cases, ROUTES["litert"], device)
    assert (list(packs.passed), packs.failed) == (cases[:passed], [])


def test_merged_graphs_keep_all_their_outputs(real_checker):
    kinds = "operators", "fusions", "indexing", "penalties"
    graphs = [graph for kind in kinds for graph in draw(kind, 3) if is_packable(graph)]
    case = replace(as_case(merged(graphs)), name="all")
    verdict = real_checker.check(case, ROUTES["concrete"]).verdict
    assert verdict.aspects[Kind.SHAPE] is Status.PASS
    assert len(verdict.outputs) == sum(len([*tensors_in(graph.outputs)]) for graph in graphs) > 8


def test_a_fault_that_only_a_pack_shows_is_a_finding_with_the_pack_as_its_case(run_suite):
    run = run_suite(
        *(
            "-pplant",
            "suites/test_slicing.py",
            "-k",
            "test_basic_indexing",
            "--route=saved_model",
            "--no-repro",
        ),
        "--pack=8",
        "--profile=full",
        "--rounds=1",
        env={"PLANT": "saved_model:wrong_with_many_inputs"},
    )
    assert run.code == 1, run.output
    new = [r for r in run.results if any(f["known"] is None for f in r["findings"])]
    assert 0 < len(new) < len(run.results) / 4
    source = (run.report / "findings" / new[0]["causes"][0] / "case.py").read_text()
    assert source.count("keras.Input(") > 3
