"""Stores a case as JSON, and restores it so that known issues still recognise it.

Known issues recognise a model by its graph or its file, and a bare source has neither.
"""

from __future__ import annotations

import glob
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from kconform.core.case import Case, load_case
from kconform.core.paths import CASES
from kconform.generation.graph import Graph
from kconform.generation.graph.storing import restored, stored
from kconform.generation.graph_case import as_case, graph_of
from kconform.generation.keras2.cases import keras_2_release, ported


def stored_case(case: Case) -> dict[str, Any]:
    graph = graph_of(case)
    return {"case": replace(case, path=None).to_json(), "graph": stored(graph) if graph else None}


def restored_case(data: Mapping[str, Any], versions: Mapping[str, str]) -> Case:
    """Return the stored case, with its graph or its file if that still gives the same source.

    `versions` are those of the stack that it was made for.
    """
    case = Case.from_json(data["case"])
    keras_2 = keras_2_release(versions) if case.keras == 2 else None

    def for_its_keras(origin: Graph | Case) -> Case:
        if isinstance(origin, Graph):
            return as_case(origin, keras_2, case.backend)
        return ported(origin, keras_2) if keras_2 else origin.on(case.backend)

    return made_again(case, data["graph"], for_its_keras) or replace(case, generated=False)


def made_again(
    case: Case, graph: Any, make: Callable[[Graph | Case], Case], more_files: Iterable[Case] = ()
) -> Case | None:
    """Make a stored case again from its graph or its file. Return None if the source has changed.

    `graph` is the stored graph as JSON, or None for a case file. Such a file is looked for by its
    name, among the suite's and `more_files`. `make` turns the graph or the file into a case.
    """
    candidates: Iterable[Case]
    if graph is None:
        files = [load_case(path) for path in CASES.rglob(f"{glob.escape(case.name)}.py")]
        files += [file for file in more_files if file.name == case.name]
        candidates = map(make, files)
    else:
        try:
            candidates = [make(restored(graph))]
        except (LookupError, TypeError, ValueError):
            # The fields of a graph are no part of the format, and may have changed since.
            return None
    for candidate in candidates:
        if candidate.source == case.source:
            return replace(candidate, name=case.name)
    return None
