"""A file that `kconform export` writes has the model's names and values. Nothing excuses it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kconform import strategies

pytestmark = [pytest.mark.export, pytest.mark.export_routes]


@given(graph=st.one_of(strategies.mixed(), strategies.named_outputs()))
def test_exported_files(graph, conforms):
    conforms(graph)
