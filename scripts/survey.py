"""A pytest plugin for `measure_judge`: every model is checked, and none is shrunk."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
from dataclasses import replace
from typing import Any

import pytest
from hypothesis import reject

from kconform.backends import BACKENDS
from kconform.core.backend import qualified, split_route
from kconform.core.route import Route
from kconform.generation.graph import Graph
from kconform.plugin.item_results import ITEM_RESULTS, Nonconformance
from kconform.plugin.porting import has_a_port
from kconform.routes import ROUTES

#: If set, only so many of each test's models are checked.
MODELS_VARIABLE = "KCONFORM_SURVEY_MODELS"
PLANTED = "planted"
for backend in BACKENDS.values():
    plain = ROUTES[qualified(backend.name, "concrete" if backend.traces else "keras_file")]
    name = qualified(backend.name, PLANTED)
    ROUTES[name] = Route(name, "scripts.planted_error:planted", target=plain.driver)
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


def is_planted(route: str) -> bool:
    return split_route(route)[1].startswith(PLANTED)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> None:
    given: dict[str, Any] = pyfuncitem.funcargs
    conforms = given["conforms"]
    checker, route, device = conforms.checker, conforms.route, conforms.device
    results = pyfuncitem.stash[ITEM_RESULTS]

    most, numbers = int(os.environ.get(MODELS_VARIABLE, sys.maxsize)), itertools.count()

    def surveyed(graph: Graph) -> None:
        if not has_a_port(graph, route.backend):
            reject()
        if next(numbers) >= most:
            return
        if is_planted(route.name):
            results.checks.append(checker.check(conforms.case_of(graph), route, device))
            return
        # A new finding still leaves its model in replay.jsonl, for triage.
        with contextlib.suppress(Nonconformance):
            conforms.each([graph])

    given["conforms"] = surveyed
    if is_planted(route.name):
        results.explain = str
