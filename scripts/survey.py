"""A pytest plugin for `measure_judge`: every model is checked, and none is shrunk."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

import pytest

from kconform.core.route import Route
from kconform.generation.graph import Graph
from kconform.generation.graph_case import as_case
from kconform.plugin.item_results import ITEM_RESULTS, Nonconformance
from kconform.routes import ROUTES

PLANTED = "planted"
ROUTES[PLANTED] = Route(PLANTED, "scripts.planted_error:planted")
#: For each route that plants a fault in a quantized file, the sound route.
SPOILED = {
    f"{PLANTED}_{route}": route
    for route in ("litert_dynamic", "litert_int8", "litert_16x8", "onnx_dynamic", "onnx_int8")
}
ROUTES |= {
    name: replace(
        ROUTES[route],
        name=name,
        driver="scripts.quantized_faults:planted",
        target=ROUTES[route].toolchain,
        devices=("cpu",),
        # So that no time goes on known issues.
        float_route=None,
    )
    for name, route in SPOILED.items()
}


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> None:
    given: dict[str, Any] = pyfuncitem.funcargs
    conforms = given["conforms"]
    checker, route, device = conforms.checker, conforms.route, conforms.device
    results = pyfuncitem.stash[ITEM_RESULTS]

    def surveyed(graph: Graph) -> None:
        if route.name.startswith(PLANTED):
            results.checks.append(checker.check(as_case(graph), route, device))
            return
        # A new finding still leaves its model in replay.jsonl, for triage.
        with contextlib.suppress(Nonconformance):
            conforms.each([graph])

    given["conforms"] = surveyed
    if route.name.startswith(PLANTED):
        results.explain = str
