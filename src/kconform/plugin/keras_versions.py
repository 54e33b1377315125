"""Turns graphs and pinned cases into cases for the run's Keras, 2 or 3."""

from __future__ import annotations

from kconform.core.case import Case
from kconform.generation.graph import Graph
from kconform.generation.graph_case import as_case
from kconform.generation.keras2.cases import keras_2_release, ported
from kconform.generation.keras2.translation import Release
from kconform.plugin.settings import Settings


def keras_2_of(settings: Settings) -> Release | None:
    """Return the release of Keras 2 that the run's models are for, or None for Keras 3."""
    return None if settings.keras == 3 else keras_2_release(settings.stack.versions)


def case_for(model: Graph | Case, settings: Settings) -> Case:
    release = keras_2_of(settings)
    if isinstance(model, Graph):
        return as_case(model, release)
    return ported(model, release) if release else model
