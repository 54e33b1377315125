"""Inputs and outputs keep their names, and each name keeps its own values."""

import pytest
from hypothesis import given

from fixtures.grammars.names import LAYOUTS
from kconform import strategies

pytestmark = pytest.mark.names


@pytest.mark.parametrize("models", LAYOUTS, ids=str)
def test_every_layout(models, conforms):
    models.check(conforms)


@given(graph=strategies.named_outputs())
def test_named_outputs(graph, conforms):
    conforms(graph)
