"""Finds the release of Keras 2 that a stack has, and translates the suite's case files for it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from kconform.core.case import Case
from kconform.core.paths import CASES
from kconform.core.stack import versions_for
from kconform.generation.keras2.translation import Release, Untranslatable, translated


def keras_2_release(versions: Mapping[str, str]) -> Release:
    return tuple(map(int, versions_for(versions, 2)["keras"].split(".")[:2]))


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
