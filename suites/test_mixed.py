"""What converts alone also converts together."""

from hypothesis import given

from fixtures.strategies import mixed


@given(graph=mixed.graphs())
def test_mixed_graphs(graph, conforms):
    conforms(graph)
