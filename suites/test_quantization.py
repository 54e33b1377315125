"""A quantized model is the same function, up to the rounding that its own scales imply."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fixtures import sweep
from fixtures.strategies import quantizable

pytestmark = pytest.mark.quantizing_routes


def test_quantized_operator(quantizable_operator, thorough, conforms):
    conforms.each(sweep.ordinary(quantizable_operator, thorough))


@given(graph=quantizable.networks())
def test_quantized_networks(graph, conforms):
    conforms(graph)


@pytest.mark.thorough
@given(data=st.data())
def test_quantized_graphs(data, catalogue, conforms):
    conforms(data.draw(quantizable.graphs(catalogue)))
