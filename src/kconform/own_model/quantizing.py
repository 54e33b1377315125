"""Exports a quantized file, leaves layers in floats if it is unfit, and measures it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cache
from typing import Any

from kconform.checking.checker import Checked, Checker
from kconform.core.case import Case
from kconform.core.errors import WorkerLost
from kconform.core.fitness import LEAST_SQNR, PUT_OFF, QuantizedFile
from kconform.core.options import IN_FLOATS
from kconform.core.result import Status
from kconform.core.route import Check, Route
from kconform.own_model.accuracy import is_unfit
from kconform.own_model.export_options import can_hold_out
from kconform.own_model.request import Request
from kconform.routes import with_options
from kconform.toolchains import TOOLCHAINS

_SEARCH = "kconform.worker.export.float_layers:search"
_MEASURE = "kconform.worker.export.trials:beside_floats"


def quantized_file(
    case: Case,
    route: Route,
    export: Callable[[Route, bool], Checked],
    checker: Checker,
    request: Request,
    say: Callable[[str], None],
) -> tuple[Checked, QuantizedFile]:
    """Export a quantized file, and return its result with its figures.

    `export` makes and judges one file. Its second argument is `Checker.export`'s `may_put_off`.
    """
    assert request.quantize is not None
    could_search = can_leave_floats(route, request)
    # A calibrated export has been refused already if it has too few rows for this.
    searches = could_search and (route.calibrated or can_hold_out(request, case, checker))

    @cache
    def layers_for(converted: Check | None) -> Any:
        say("it loses too much, so searching for layers to leave in floats")
        return _asked(checker, _SEARCH, converted, limits=asdict(request.accuracy))

    result, figures = export(route, searches), QuantizedFile(request.quantize, request.integer_only)
    if result.verdict.reason == PUT_OFF and not layers_for(result.converted):
        # Perhaps a fault makes it unfit, and a remedy mends that.
        result = export(route, False)
    if searches and (is_unfit(result) or _is_swamped(result)):
        if found := layers_for(result.converted):
            layers = tuple(found["layers"])
            [other] = with_options([route], {**request.route_options, IN_FLOATS: layers})
            result = replace(export(other, False), options=result.options)
            figures = replace(figures, in_floats=layers, cost=found["cost"])
        else:
            note = "no layers were found that make it fit if they alone are left in floats"
            result = replace(result, verdict=result.verdict.with_notes(note))
    elif could_search and (is_unfit(result) or _is_swamped(result)):
        rows = 2 * (request.accuracy.rows_needed or 0)
        note = f"with {rows} different rows, the export would search for layers to leave in floats"
        result = replace(result, verdict=result.verdict.with_notes(note))
    if result.verdict.fitness and result.converted:
        say("timing it beside the float file")
        usual = replace(result.converted, device=checker.default_device(route))
        if measured := _asked(checker, _MEASURE, usual):
            (size, latency), (float_size, float_latency) = measured
            figures = replace(figures, size=size, latency=latency)
            figures = replace(figures, float_size=float_size, float_latency=float_latency)
    return result, figures


def _is_swamped(result: Checked) -> bool:
    """Return whether the file is too noisy for its values to be judged."""
    verdict = result.verdict
    outputs = verdict.fitness.outputs if verdict.fitness else ()
    noisy = any(each.sqnr is not None and each.sqnr < LEAST_SQNR for each in outputs)
    return noisy and verdict.status is Status.INCONCLUSIVE


def can_leave_floats(route: Route, request: Request) -> bool:
    export = TOOLCHAINS[route.toolchain].export
    return bool(export and request.quantize in export.leaves_floats and not request.integer_only)


def _asked(checker: Checker, task: str, check: Check | None, **more: Any) -> Any:
    """Return a worker's answer, or None if it was lost. Nothing that is judged depends on it."""
    assert check is not None
    try:
        return checker.pool.ask(task, {"check": check.to_json(), **more}, check.case.framework)
    except WorkerLost:
        return None
