"""A slice picks the same elements after conversion."""

from hypothesis import given

from fixtures.strategies import families


@given(graph=families.basic_indexing())
def test_basic_indexing(graph, conforms):
    conforms(graph)


@given(graph=families.computed_bounds())
def test_bounds_from_shapes(graph, conforms):
    conforms(graph)
