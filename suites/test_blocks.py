"""Networks like those that people ship keep their values, however large and deep."""

import pytest
from hypothesis import given, settings

from fixtures.strategies import blocks

pytestmark = [pytest.mark.blocks, pytest.mark.converter_routes]


@settings.get_profile("networks")
@given(graph=blocks.image_networks())
def test_image_networks(graph, conforms):
    conforms(graph)


@pytest.mark.thorough
@given(graph=blocks.sequence_networks())
def test_sequence_networks(graph, conforms):
    conforms(graph)


@settings.get_profile("networks")
@given(graph=blocks.audio_networks())
def test_audio_networks(graph, conforms):
    conforms(graph)
