"""Every operator converts: at its boundaries, beside its neighbours, and in any graph."""

import pytest
from hypothesis import given

from fixtures import sweep
from fixtures.strategies import operators

pytestmark = pytest.mark.main_routes


def test_boundaries(operator, conforms):
    conforms.each(sweep.boundaries(operator))


def test_pairs(producer, conforms):
    conforms.each(sweep.pairs(producer))


@given(graph=operators.graphs())
def test_operator_graphs(graph, conforms):
    conforms(graph)
