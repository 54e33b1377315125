"""Regularizers change no output, and their penalties survive where a model stays trainable."""

from hypothesis import given

from fixtures.strategies import families


@given(graph=families.penalties())
def test_penalties(graph, conforms):
    conforms(graph)


@given(graph=families.training_only_layers())
def test_dropout_and_noise_do_nothing(graph, conforms):
    conforms(graph)
