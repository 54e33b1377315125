"""Inputs and outputs keep their names, and each name keeps its own values."""

from hypothesis import given

from fixtures.strategies import names


@given(graph=names.graphs())
def test_named_outputs(graph, conforms):
    conforms(graph)
