"""What converts alone also converts together."""

import pytest
from hypothesis import given

from fixtures.strategies import mixed

pytestmark = pytest.mark.mixed


@given(graph=mixed.graphs())
def test_mixed_graphs(graph, conforms):
    conforms(graph)
