"""A quantized model is the same function, up to the rounding that its own scales imply."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixtures import sweep_sets
from fixtures.strategies import quantizable

pytestmark = [pytest.mark.quantization, pytest.mark.quantizing_routes]


@pytest.mark.parametrize("models", sweep_sets.QUANTIZED, ids=str)
def test_quantized_operator(models, conforms):
    models.check(conforms)


@settings.get_profile("networks")
@given(graph=quantizable.perceptrons())
def test_quantized_perceptrons(graph, conforms):
    conforms(graph)


@pytest.mark.thorough
@given(graph=quantizable.networks())
def test_quantized_networks(graph, conforms):
    conforms(graph)


@pytest.mark.thorough
@given(data=st.data())
def test_quantized_graphs(data, catalogue, conforms):
    conforms(data.draw(quantizable.graphs(catalogue)))
