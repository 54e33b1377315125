"""Every operator converts: at its boundaries, beside its neighbours, and in any graph."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fixtures import pairs, sweep
from fixtures.strategies import operators

pytestmark = pytest.mark.converter_routes


@pytest.mark.main_routes
def test_plain_use(some_operators, conforms):
    conforms.each(sweep.plainest(each, each.plain) for each in some_operators)


def test_boundaries(operator, thorough, conforms):
    conforms.each(sweep.boundaries(operator, thorough))


def test_pairs(producer, conforms):
    conforms.each(pairs.pairs(producer))


@given(data=st.data())
def test_operator_graphs(data, catalogue, conforms):
    conforms(data.draw(operators.graphs(catalogue)))
