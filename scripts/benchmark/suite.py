"""kconform's side: the benchmark's models, through the suite's own fixtures, judge and report."""

from __future__ import annotations

import json
import os

import pytest

from fixtures.conformance import Conformance
from fixtures.graph import Graph
from fixtures.keras_versions import keras_2_of
from kconform.plugin.settings import PROFILES, SETTINGS
from scripts.benchmark import VARIABLE, models

#: As in a round of a nightly run, these stay on one worker, where their routes share them.
_ROUND = PROFILES["nightly"].examples
_WANTED = json.loads(os.environ[VARIABLE])


@pytest.fixture(scope="session")
def graphs(pytestconfig: pytest.Config) -> list[Graph]:
    return models.draw(**_WANTED, keras_2=keras_2_of(pytestconfig.stash[SETTINGS]))


@pytest.mark.main_routes
@pytest.mark.parametrize(
    "first",
    [
        pytest.param(first, marks=pytest.mark.xdist_group(str(first)))
        for first in range(0, _WANTED["count"], _ROUND)
    ],
    scope="module",
)
def test_models(first: int, graphs: list[Graph], conforms: Conformance) -> None:
    conforms.each(graphs[first : first + _ROUND])
