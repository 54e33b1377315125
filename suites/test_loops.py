"""A loop gives the same values after conversion, and is still a loop."""

import pytest
from hypothesis import given

from fixtures.grammars import loops
from kconform import strategies

pytestmark = pytest.mark.loops


@pytest.mark.converter_routes
@pytest.mark.parametrize("models", loops.SINGLE, ids=str)
def test_every_loop(models, conforms):
    models.check(conforms)


@pytest.mark.converter_routes
@pytest.mark.parametrize("models", loops.NESTED, ids=str)
def test_loops_inside(models, conforms):
    models.check(conforms)


@given(graph=strategies.loops("control_flow"))
def test_control_flow(graph, conforms):
    conforms(graph)


@given(graph=strategies.loops("recurrent"))
def test_recurrent_layers(graph, conforms):
    conforms(graph)
