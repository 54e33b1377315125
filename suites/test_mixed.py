"""What converts alone also converts together."""

import pytest
from hypothesis import given

from kconform import strategies

pytestmark = pytest.mark.mixed


@given(graph=strategies.mixed())
def test_mixed_graphs(graph, conforms):
    conforms(graph)
