"""An optimizer fuses a pattern only where the fused op means the same."""

import pytest
from hypothesis import given

from fixtures import sweep
from fixtures.strategies import fusions

pytestmark = pytest.mark.converter_routes


def test_near_misses(pattern, thorough, conforms):
    conforms.each(sweep.near_misses(pattern, thorough))


@given(graph=fusions.graphs())
def test_patterns_among_layers(graph, conforms):
    conforms(graph)
