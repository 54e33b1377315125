"""Keeps one of the suite's cases as JSON, so that another run knows it as the suite does."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kconform.core.case import Case, load_case
from kconform.core.paths import CASES
from kconform.generation.graph.storing import restored, stored
from kconform.generation.graph_case import as_case, graph_of


def stored_case(case: Case) -> dict[str, Any]:
    graph = graph_of(case)
    return {"case": replace(case, path=None).to_json(), "graph": graph and stored(graph)}


def restored_case(data: Mapping[str, Any]) -> Case:
    """Known issues know a model by its graph or its file, if that still gives the same source."""
    case = Case.from_json(data["case"])
    origins = [load_case(path).on(case.backend) for path in CASES.rglob(f"{case.name}.py")]
    # The fields of a graph are no part of the format, and may have changed since.
    with contextlib.suppress(LookupError, TypeError, ValueError):
        origins += [as_case(restored(data["graph"]), backend=case.backend)] if data["graph"] else []
    same = (replace(each, name=case.name) for each in origins if each.source == case.source)
    return next(same, replace(case, generated=False))
