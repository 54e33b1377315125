"""kconform's side: the benchmark's models, through the suite's own fixtures, judge and report."""

from __future__ import annotations

import json
import os
from functools import cache

import pytest

from fixtures.model_set import ModelSet, Wanted, model_sets
from kconform.generation.graph import Graph
from kconform.generation.keras2.translation import Release
from kconform.plugin.conformance import Conformance
from kconform.plugin.keras_versions import keras_2_of
from kconform.plugin.settings import PROFILES, SETTINGS
from scripts.benchmark import VARIABLE
from scripts.benchmark.models import draw

#: As in a round of a nightly run, these stay on one worker, where their routes share them.
_ROUND = PROFILES["nightly"].examples
_WANTED = json.loads(os.environ[VARIABLE])


@cache
def _drawn(keras_2: Release | None) -> list[Graph]:
    return draw(**_WANTED, keras_2=keras_2)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    keras_2 = keras_2_of(metafunc.config.stash[SETTINGS])

    def graphs(first: int, wanted: Wanted) -> list[Graph]:
        return _drawn(keras_2)[first : first + _ROUND]

    firsts = {str(first): first for first in range(0, _WANTED["count"], _ROUND)}
    metafunc.parametrize("models", model_sets("round", graphs, firsts), ids=str)


@pytest.mark.main_routes
def test_models(models: ModelSet, conforms: Conformance) -> None:
    models.check(conforms)
