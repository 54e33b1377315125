"""An optimizer fuses a pattern only where the fused op means the same."""

import pytest
from hypothesis import given

from fixtures import sweep_sets
from fixtures.strategies import fusions

pytestmark = [pytest.mark.fusions, pytest.mark.converter_routes, pytest.mark.tensorflow_only]


@pytest.mark.parametrize("models", sweep_sets.NEAR_MISSES, ids=str)
def test_near_misses(models, conforms):
    models.check(conforms)


@given(graph=fusions.graphs())
def test_patterns_among_layers(graph, conforms):
    conforms(graph)
