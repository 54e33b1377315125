"""Finds the model of an earlier run's failure again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from kconform.core.case import Case
from kconform.generation.graph import Graph
from kconform.generation.stored_case import made_again
from kconform.plugin.keras_versions import case_for
from kconform.plugin.settings import Settings
from kconform.report.replay import Failure


def replayed(
    failure: Failure, settings: Settings, port: Callable[[Graph | Case], Case] | None = None
) -> Case:
    """Return the case of an earlier failure, for the Keras that it was written for.

    Known issues recognise a model by its graph or its file, so the case is made from that if it
    still gives the stored source. Otherwise the stored source is used, without the known issues'
    nodes. `port` makes the cases for a back end other than TensorFlow.
    """
    case = failure.case
    settings = replace(settings, keras=case.keras)
    if settings.stack.has_keras(case.keras):
        make = port or partial(case_for, settings=settings)
        witnesses = [issue.witness for issue in settings.issues if issue.witness]
        if recognised := made_again(case, failure.graph, make, [*settings.cases, *witnesses]):
            return recognised
    return replace(case, source=failure.remainder or case.source, generated=False)
