"""Parametrizes each test that uses `conforms` with its rounds, routes and devices."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from typing import Any

import hypothesis
import pytest

from kconform.core.route import Route
from kconform.plugin.collected import PLACE, ROUND, Place, is_conformance_test, params_of
from kconform.plugin.hypothesis_internals import suit_settings
from kconform.plugin.settings import SETTINGS
from kconform.toolchains import TOOLCHAINS

#: Set on a test that has its places already.
_PLACED = pytest.StashKey[bool]()
#: The markers that choose a test's routes. Each is also a field of the settings.
_ROUTE_MARKERS = ("main_routes", "converter_routes", "export_routes", "quantizing_routes")


def parametrize_with_places(
    metafunc: pytest.Metafunc, name: str, rows: Iterable[tuple[str, object, Place]]
) -> None:
    """Parametrize a test with values that each run on their own route and device.

    Each row holds a label for the test's id, the value of the parameter `name`, and its place.
    """
    params = [pytest.param(value, place, id=f"{label}-{place}") for label, value, place in rows]
    metafunc.parametrize((name, PLACE), params, indirect=[PLACE])
    metafunc.definition.stash[_PLACED] = True


def parametrize_with_failures(metafunc: pytest.Metafunc) -> None:
    """Give a test each `failure` that an earlier run left, if this run has its route and device."""
    settings = metafunc.config.stash[SETTINGS]
    routes = {each.name: each for each in (*settings.routes, *settings.quantizing_routes)}
    rows = []
    for failure in settings.replays:
        route = routes.get(failure.route)
        if route is None or failure.device not in settings.devices[route.toolchain]:
            continue
        if failure.options in ((), route.options):
            rows.append((failure.case.name, failure, Place(route, failure.device)))
    parametrize_with_places(metafunc, "failure", rows)


# Last, so that the route and the device end a test's id.
@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # A repo may have a `conforms` of its own, which does not ask for a place.
    if PLACE not in metafunc.fixturenames or _PLACED in metafunc.definition.stash:
        return
    settings = metafunc.config.stash[SETTINGS]
    if hypothesis.is_hypothesis_test(metafunc.function):
        suit_settings(metafunc.function)
        metafunc.parametrize(ROUND, settings.rounds, indirect=True, ids="round{}".format)
    marked = metafunc.definition.get_closest_marker
    absent_too = marked("every_device") and not settings.named_devices
    routes_field = next(filter(marked, _ROUTE_MARKERS), "routes")
    places: list[Place] = []
    for route in getattr(settings, routes_field):
        devices = _default_devices(route) if absent_too else settings.devices[route.toolchain]
        places += [Place(route, device) for device in devices if device in route.devices]
    params = [pytest.param(place, id=str(place)) for place in places]
    metafunc.parametrize(PLACE, params, indirect=True)


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem() -> Generator[None, Any, Any]:
    """Drop the tests that the profile does not have, before pytest counts them."""
    made = yield
    return [item for item in made if not _is_left_out(item)] if isinstance(made, list) else made


def _is_left_out(item: pytest.Item) -> bool:
    """Return whether a test has no place to run on, or is not part of this profile or round."""
    if not is_conformance_test(item):
        return False
    params = params_of(item)
    settings = item.config.stash[SETTINGS]
    # pytest makes a skipped test out of an empty list of parameters.
    if not isinstance(params[PLACE], Place):
        return True
    # Slow routes skip odd rounds, as the main routes share most of their faults.
    if params.get(ROUND, 0) % 2 and not params[PLACE].route.quick and not settings.named_routes:
        return True
    return bool(item.get_closest_marker("thorough")) and not settings.profile.thorough


def _default_devices(route: Route) -> list[str]:
    return [each.name for each in TOOLCHAINS[route.toolchain].devices if each.default]
