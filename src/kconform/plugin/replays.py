"""Finds the model of an earlier run's failure again."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator

from kconform.core.case import Case, load_case
from kconform.core.paths import CASES
from kconform.generation import graph
from kconform.generation.graph.storing import restored
from kconform.plugin.keras_versions import case_for
from kconform.plugin.settings import Settings
from kconform.report.replay import Failure


def replayed(
    failure: Failure, settings: Settings, port: Callable[[graph.Graph | Case], Case] | None = None
) -> Case:
    """The stored source, for the Keras that it was written for.

    Known issues recognise a model by its graph or its file. Either counts only while it still
    gives that source. Otherwise the stored source is used, without the known issues' nodes.
    `port` makes the cases for a back end other than TensorFlow.
    """
    case = failure.case
    settings = dataclasses.replace(settings, keras=case.keras)
    if settings.stack.has_keras(case.keras):
        for origin in _origins(failure, settings):
            today = port(origin) if port else case_for(origin, settings)
            if (today.name, today.source) == (case.name, case.source):
                return today
    return dataclasses.replace(case, source=failure.remainder or case.source, generated=False)


def _origins(failure: Failure, settings: Settings) -> Iterator[graph.Graph | Case]:
    if failure.graph is not None:
        # The fields of a graph are no part of the format, and may have changed since.
        with contextlib.suppress(LookupError, TypeError, ValueError):
            yield restored(failure.graph)
        return
    name = failure.case.name
    yield from (load_case(path) for path in CASES.glob("*.py") if path.stem == name)
    witnesses = (issue.witness for issue in settings.issues)
    yield from (case for case in (*settings.cases, *witnesses) if case and case.name == name)
