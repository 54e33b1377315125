"""All the routes: those of the toolchains, and those that other packages add."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import entry_points
from typing import Any

from kconform.core.errors import InputError
from kconform.core.options import IN_FLOATS, INTEGER_ONLY, QUANTIZE, Options, frozen
from kconform.core.route import Check, Route
from kconform.core.toolchain import Device
from kconform.toolchains import TOOLCHAINS

_BUILT_IN = [route for each in TOOLCHAINS.values() for route in each.routes]
#: Only a worker imports their code.
_ADDED = [
    Route(point.name, "kconform.worker.external:external", main=True, target=point.value)
    for point in sorted(entry_points(group="kconform.routes"), key=lambda point: point.name)
]
ROUTES = {route.name: route for route in (*_BUILT_IN, *_ADDED)}


def select_routes(names: Sequence[str]) -> list[Route]:
    for route in _ADDED:
        if sum(other.name == route.name for other in (*_BUILT_IN, *_ADDED)) > 1:
            raise InputError(
                f"{route.target} adds the route {route.name!r}, but that name is taken"
            )
    for name in names:
        if name not in ROUTES:
            raise InputError(f"unknown route {name!r}; choose from {', '.join(ROUTES)}")
    return [ROUTES[name] for name in dict.fromkeys(names)]


def with_options(routes: Iterable[Route], given: Mapping[str, Any]) -> list[Route]:
    """Each route with those of the given options that its toolchain has. None leaves one unset."""

    def own(route: Route) -> Options:
        names = [option.name for option in TOOLCHAINS[route.toolchain].options]
        if route.writes:
            names += [QUANTIZE, INTEGER_ONLY, IN_FLOATS]
        chosen = {name: given[name] for name in names if given.get(name) is not None}
        return tuple(frozen(({QUANTIZE: route.quantize} if route.quantize else {}) | chosen))

    return [replace(route, options=own(route)) for route in routes]


def like(export: Route, mode: str | None) -> str | None:
    """The route that converts as an export does, and quantizes in that mode, if there is one."""
    same = (r.name for r in _BUILT_IN if r.toolchain == export.toolchain and r.quantize == mode)
    return next(same, None) if mode else export.target


def device_of(route: Route, name: str) -> Device:
    return TOOLCHAINS[route.toolchain].device(name)


def as_its_device_takes(check: Check) -> Check:
    """For a device that takes only fixed sizes, people convert their model at those."""
    if not device_of(check.route, check.device).static:
        return check
    original = check.original and check.original.at_fixed_sizes()
    return replace(check, case=check.case.at_fixed_sizes(), original=original)
