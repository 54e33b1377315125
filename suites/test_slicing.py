"""A slice picks the same elements after conversion."""

import pytest
from hypothesis import given

from fixtures.grammars import slicing
from fixtures.strategies import families

pytestmark = pytest.mark.slicing


@pytest.mark.converter_routes
@pytest.mark.parametrize("models", slicing.INDEXES, ids=str)
def test_every_index(models, conforms):
    conforms.each(models)


@given(graph=families.basic_indexing())
def test_basic_indexing(graph, conforms):
    conforms(graph)


@given(graph=families.computed_bounds())
def test_bounds_from_shapes(graph, conforms):
    conforms(graph)
