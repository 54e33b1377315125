"""Regularizers change no output, and their penalties survive where a model stays trainable."""

import pytest
from hypothesis import given

from fixtures.grammars import regularizers
from kconform import strategies

pytestmark = pytest.mark.regularizers


@pytest.mark.parametrize("models", regularizers.IN_EACH_PLACE, ids=str)
def test_in_every_place(models, conforms):
    models.check(conforms)


@given(graph=strategies.regularizers("penalties"))
def test_penalties(graph, conforms):
    conforms(graph)


@given(graph=strategies.regularizers("training_only"))
def test_dropout_and_noise_do_nothing(graph, conforms):
    conforms(graph)
