"""Models for Keras 2 are the models for Keras 3, and really run there, through tf_keras."""

import functools
from dataclasses import replace

import numpy as np
import pytest

from drawn_graphs import STRATEGIES, draw
from fixtures import sweep
from fixtures.graph_case import as_case
from fixtures.keras2.translation import Untranslatable, translated
from fixtures.keras_versions import catalogue_of, ported
from fixtures.operators import CATALOGUE
from kconform.checking.known.files import load_known_issues
from kconform.core.case import load_case
from kconform.core.finding import Kind
from kconform.core.paths import CASES
from kconform.core.result import Status
from kconform.core.stack import Stack
from kconform.toolchains.routes import ROUTES

pytestmark = pytest.mark.xdist_group("keras 2")
LATEST = (2, 22)
sample = functools.partial(draw, count=60)


def expression(text, release=LATEST):
    source = translated(f"import keras\n\n\ndef build():\n    return {text}\n", release)
    return source.split("return ")[1].strip()


@pytest.mark.parametrize(
    ("three", "two"),
    [
        ("ops.sum(ops.abs(x), axis=1)", "tf.reduce_sum(tf.abs(x), axis=1)"),
        ("ops.cumsum(x, axis=None)", "tf.cumsum(tf.reshape(x, [-1]))"),
        ("ops.cumsum(x, 1) + 2", "tf.cumsum(x, 1) + 2"),
        ('keras.ops.cast(x, "int32")', 'tf.cast(x, "int32")'),
        ("layers.LeakyReLU(negative_slope=0.5)(x)", "keras.layers.LeakyReLU(alpha=0.5)(x)"),
        ("layers.Resizing(2, 3, antialias=False)", "keras.layers.Resizing(2, 3)"),
        ("self.layers.pop()", "self.layers.pop()"),
    ],
)
def test_calls_are_translated(three, two):
    assert expression(three) == two


@pytest.mark.parametrize(
    ("three", "release", "why"),
    [
        ("ops.median(x)", LATEST, "no ops.median"),
        ("ops.round(x, decimals=1)", LATEST, "with these arguments"),
        ("ops.sum(x, dtype=1)", LATEST, "with these arguments"),
        ("ops.take(x, np.array([-1]), axis=1)", LATEST, "with these arguments"),
        ("layers.Resizing(2, 3, antialias=True)", LATEST, "no antialias"),
        ("layers.GroupNormalization()", (2, 9), "only since 2.11"),
        ("keras.KerasTensor((2,))", LATEST, "no KerasTensor"),
    ],
)
def test_what_keras_2_lacks_is_refused_not_approximated(three, release, why):
    with pytest.raises(Untranslatable, match=why):
        expression(three, release)


def test_every_operator_computes_in_keras_2_what_it_does_in_keras_3(real_checker):
    entries = catalogue_of(LATEST)
    assert len({entry.op for entry in entries}) >= 150
    graphs = [sweep.plainest(entry, entry.plain) for entry in entries]
    three, two = (
        real_checker.pool.ask(
            "first_outputs:first_outputs",
            {"cases": [as_case(graph, release).to_json() for graph in graphs]},
            keras=2 if release else 3,
        )
        for release in (None, LATEST)
    )
    different = {}
    for entry, (dtype3, values3), (dtype2, values2) in zip(entries, three, two, strict=True):
        assert (dtype2, np.shape(values2)) == (dtype3, np.shape(values3)), entry
        if not np.allclose(values2, values3, rtol=1e-3, atol=1e-4, equal_nan=True):
            different[entry.op] = np.array(values2), np.array(values3), dtype3
    # Keras 3 changed the slope of one, and floors the exact quotient in the other: 1 // 0.1 is 9.
    assert set(different) == {"activations.hard_sigmoid", "ops.floor_divide"}
    rounded, exact, dtype = different["ops.floor_divide"]
    assert (dtype, set((rounded - exact).flat)) == ("float32", {0, 1})


@pytest.mark.parametrize("name", STRATEGIES)
def test_every_family_is_generated_and_judged(name, real_checker):
    cases = [as_case(graph, LATEST) for graph in sample(name)]
    assert [case.name for case in cases] == [as_case(graph).name for graph in sample(name)]
    assert not any(case.unavailable or "ops." in case.source for case in cases)
    verdicts = [real_checker.check(case, ROUTES["concrete"]).verdict for case in cases[-4:]]
    assert not any(verdict.new for verdict in verdicts)
    assert any(verdict.aspects.get(Kind.VALUES) is Status.PASS for verdict in verdicts)


def test_tensor_bounds_stand_on_keras_tensors():
    sources = [as_case(graph, LATEST).source for graph in sample("bounds")]
    assert any("tf.shape(x0)" in source and "class " not in source for source in sources)


def test_an_operator_that_is_missing_is_skipped_with_its_name(real_checker):
    entry = CATALOGUE["ops.median"]
    case = as_case(sweep.plainest(entry, entry.plain), LATEST)
    verdict = real_checker.check(case, ROUTES["concrete"]).verdict
    assert (verdict.status, verdict.reason) == (Status.SKIPPED, "Keras 2 has no ops.median")


def test_a_pinned_fault_shows_in_keras_2_too_and_is_still_its_own_witness(real_checker):
    case = ported(load_case(CASES / "int_floordiv_negative.py"), LATEST)
    assert case.keras == 2
    [finding] = real_checker.check(case, ROUTES["onnx"]).verdict.findings
    assert finding.known == "onnx-floor-divide-truncates"


def test_only_the_suites_own_unmarked_files_are_translated(tmp_path):
    marked = load_case(CASES / "founding_slice_keras3.py")
    foreign = replace(load_case(CASES / "where_sqrt.py"), path=str(tmp_path / "mine.py"))
    assert [ported(case, LATEST) for case in (marked, foreign)] == [marked, foreign]


def test_a_range_for_keras_means_the_keras_that_builds_the_model():
    stack = Stack("python", {"tensorflow": "2.22.0", "keras": "3.16.0", "tf-keras": "2.22.0"})
    issues = {issue.id: issue for issue in load_known_issues()}
    three, two = issues["h5-unknown-operation"], issues["keras2-ellipsis-not-serializable"]
    assert [three.applies_to(stack.versions_for(n)) for n in (2, 3)] == [False, True]
    assert [two.applies_to(stack.versions_for(n)) for n in (2, 3)] == [True, False]
