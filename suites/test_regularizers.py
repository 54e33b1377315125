"""Regularizers change no output, and their penalties survive where a model stays trainable."""

import pytest
from hypothesis import given

from fixtures.grammars import regularizers
from fixtures.strategies import families

pytestmark = pytest.mark.regularizers


@pytest.mark.parametrize("models", regularizers.IN_EACH_PLACE, ids=str)
def test_in_every_place(models, conforms):
    conforms.each(models)


@given(graph=families.penalties())
def test_penalties(graph, conforms):
    conforms(graph)


@given(graph=families.training_only_layers())
def test_dropout_and_noise_do_nothing(graph, conforms):
    conforms(graph)
