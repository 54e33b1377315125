"""A pytest plugin for `measure_judge`: every model is checked, and none is shrunk."""

from __future__ import annotations

from typing import Any

import pytest

from fixtures.graph_case import as_case
from kconform.core.route import Route
from kconform.plugin.item_results import ITEM_RESULTS
from kconform.toolchains.routes import ROUTES

PLANTED = "planted"
ROUTES[PLANTED] = Route(PLANTED, "scripts.planted_error:planted")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> None:
    given: dict[str, Any] = pyfuncitem.funcargs
    checker, route, device = given["checker"], given["route"], given["device"]
    results = pyfuncitem.stash[ITEM_RESULTS]
    check = checker.check if route.name == PLANTED else checker.confirmed
    given["conforms"] = lambda graph: results.checks.append(check(as_case(graph), route, device))
    if route.name == PLANTED:
        results.explain = str
