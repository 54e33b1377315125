"""A slice picks the same elements after conversion."""

import pytest
from hypothesis import given

from fixtures.grammars import slicing
from kconform import strategies

pytestmark = pytest.mark.slicing


@pytest.mark.converter_routes
@pytest.mark.parametrize("models", slicing.INDEXES, ids=str)
def test_every_index(models, conforms):
    models.check(conforms)


@given(graph=strategies.slices("constant"))
def test_basic_indexing(graph, conforms):
    conforms(graph)


@given(graph=strategies.slices("computed"))
def test_bounds_from_shapes(graph, conforms):
    conforms(graph)
