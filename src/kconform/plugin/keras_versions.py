"""Turns graphs and pinned cases into cases for the run's Keras, 2 or 3."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from kconform.core.case import Case
from kconform.core.paths import CASES
from kconform.generation.graph import Graph
from kconform.generation.graph_case import as_case
from kconform.generation.keras2.translation import Release, Untranslatable, translated
from kconform.plugin.settings import Settings


def keras_2_of(settings: Settings) -> Release | None:
    """Return the release of Keras 2 that the run's models are for, or None for Keras 3."""
    if settings.keras == 3:
        return None
    return tuple(map(int, settings.stack.versions_for(2)["keras"].split(".")[:2]))


def case_for(model: Graph | Case, settings: Settings) -> Case:
    release = keras_2_of(settings)
    if isinstance(model, Graph):
        return as_case(model, release)
    return ported(model, release) if release else model


def ported(case: Case, release: Release) -> Case:
    """Translate one of the suite's case files for Keras 2.

    A user's file, or one that sets KERAS, is returned as it is.
    """
    ours = case.path is not None and Path(case.path).is_relative_to(CASES)
    if not ours or re.search(r"(?m)^KERAS\b", case.source):
        return case
    try:
        return replace(case, source=translated(case.source, release), keras=2)
    except Untranslatable as why:
        return replace(case, unavailable=str(why))
