"""Every operator converts: at its boundaries, beside its neighbours, and in any graph."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fixtures import pairs, sweep_sets
from fixtures.strategies import operators

pytestmark = [pytest.mark.operators, pytest.mark.converter_routes]


@pytest.mark.main_routes
@pytest.mark.parametrize("models", sweep_sets.PLAIN_USES, ids=str)
def test_plain_use(models, conforms):
    models.check(conforms)


@pytest.mark.main_routes
@pytest.mark.parametrize("models", sweep_sets.BOUNDARIES, ids=str)
def test_boundaries(models, conforms):
    models.check(conforms)


@pytest.mark.pairs
@pytest.mark.tensorflow_only
@pytest.mark.parametrize("models", pairs.PAIRS, ids=str)
def test_pairs(models, conforms):
    models.check(conforms)


@given(data=st.data())
def test_operator_graphs(data, catalogue, conforms):
    conforms(data.draw(operators.graphs(catalogue)))
