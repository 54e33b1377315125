"""All the routes: those of the toolchains and the back ends, and those that other packages add."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import entry_points
from typing import Any

from kconform.backends import BACKENDS
from kconform.core.backend import DEFAULT_BACKEND, qualified, split_route
from kconform.core.errors import InputError
from kconform.core.options import IN_FLOATS, INTEGER_ONLY, QUANTIZE, Options, frozen
from kconform.core.route import Check, Route
from kconform.core.toolchain import Device
from kconform.toolchains import TOOLCHAINS

_BUILT_IN = [route for each in TOOLCHAINS.values() for route in each.routes]
_BUILT_IN += [route for each in BACKENDS.values() for route in each.routes]
#: The routes that other packages add through an entry point. Only a worker imports their code.
_ADDED = [
    Route(point.name, "kconform.worker.external:external", main=True, target=point.value)
    for point in sorted(entry_points(group="kconform.routes"), key=lambda point: point.name)
]
#: Every route, by its full name.
ROUTES = {route.name: route for route in (*_BUILT_IN, *_ADDED)}


def routes_of(*backends: str) -> list[Route]:
    """Return the routes that start on these back ends, or on TensorFlow if none is given.

    A route that loads its model on yet another back end is left out, unless that is TensorFlow.
    """
    backends = backends or (DEFAULT_BACKEND,)
    loaders = (None, DEFAULT_BACKEND, *backends)
    return [r for r in ROUTES.values() if r.backend in backends and r.loads_on in loaders]


def short_names(backends: Iterable[str] = BACKENDS) -> list[str]:
    """Return the names that `--route` takes on these back ends."""
    return list({name: None for backend, name in map(split_route, ROUTES) if backend in backends})


def on_backend(route: Route, backend: str) -> Route:
    """Return the route of the same name on another back end, with this one's options."""
    if route.backend == backend:
        return route
    return replace(ROUTES[qualified(backend, split_route(route.name)[1])], options=route.options)


def select_routes(
    names: Sequence[str], backends: Sequence[str] = (DEFAULT_BACKEND,)
) -> list[Route]:
    """Return the routes of these names, on each of the back ends that has them."""
    for route in _ADDED:
        if sum(other.name == route.name for other in (*_BUILT_IN, *_ADDED)) > 1:
            raise InputError(
                f"{route.target} adds the route {route.name!r}, but that name is taken"
            )
    chosen: dict[str, Route] = {}
    for name in names:
        full = [name] if "/" in name else [qualified(backend, name) for backend in backends]
        if not any(each in ROUTES for each in full):
            raise InputError(_why_unknown(name, backends))
        chosen |= {each: ROUTES[each] for each in full if each in ROUTES}
    return list(chosen.values())


def _why_unknown(name: str, backends: Sequence[str]) -> str:
    choices = ", ".join(short_names(backends))
    if having := [backend for backend in BACKENDS if qualified(backend, name) in ROUTES]:
        return (
            f"the route {name!r} needs --backend {' or '.join(having)}; here, choose from {choices}"
        )
    return f"unknown route {name!r}; choose from {choices}"


def with_options(routes: Iterable[Route], given: Mapping[str, Any]) -> list[Route]:
    """Return the routes, each with those of the given options that it takes.

    An option whose value is None is left unset.
    """

    def own(route: Route) -> Options:
        names = [option.name for option in TOOLCHAINS[route.toolchain].options]
        if route.writes:
            names += [QUANTIZE, INTEGER_ONLY, IN_FLOATS]
        chosen = {name: given[name] for name in names if given.get(name) is not None}
        if route.quantize:
            chosen.setdefault(QUANTIZE, route.quantize)
        return tuple(frozen(chosen))

    return [replace(route, options=own(route)) for route in routes]


def like(export: Route, mode: str | None) -> str | None:
    """Return the name of the ordinary route that converts as this export does in this mode.

    With a quantization mode that the toolchain has no route for, return None.
    """
    if not mode:
        return export.target
    own = routes_of(export.backend)
    same = (r.name for r in own if r.toolchain == export.toolchain and r.quantize == mode)
    return next(same, None)


def device_of(route: Route, name: str) -> Device:
    return TOOLCHAINS[route.toolchain].device(name)


def as_its_device_takes(check: Check) -> Check:
    """Return the check with its dynamic sizes fixed, if its device takes only fixed sizes.

    That is how people convert a model for such a device.
    """
    if not device_of(check.route, check.device).static:
        return check
    original = check.original and check.original.at_fixed_sizes()
    return replace(check, case=check.case.at_fixed_sizes(), original=original)
