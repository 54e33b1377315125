"""A loop gives the same values after conversion, and is still a loop."""

from hypothesis import given

from fixtures.strategies import families


@given(graph=families.control_flow())
def test_control_flow(graph, conforms):
    conforms(graph)


@given(graph=families.recurrent_layers())
def test_recurrent_layers(graph, conforms):
    conforms(graph)
