"""Every operator converts: at its boundaries, beside its neighbours, and in any graph."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fixtures import pairs, sweep
from fixtures.keras_versions import catalogue_of, keras_2_of
from fixtures.strategies import operators
from kconform.plugin.settings import SETTINGS

pytestmark = pytest.mark.converter_routes


def test_boundaries(operator, thorough, conforms):
    conforms.each(sweep.boundaries(operator, thorough))


def test_pairs(producer, conforms):
    conforms.each(pairs.pairs(producer))


@pytest.fixture
def catalogue(pytestconfig):
    return catalogue_of(keras_2_of(pytestconfig.stash[SETTINGS]))


@given(data=st.data())
def test_operator_graphs(data, catalogue, conforms):
    conforms(data.draw(operators.graphs(catalogue)))
