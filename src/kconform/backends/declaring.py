"""Declares the routes of a back end in terms of the toolchains, which load and run its files."""

from __future__ import annotations

from typing import Any

from kconform.core.route import Route
from kconform.toolchains import TOOLCHAINS

#: The folder of the drivers that JAX and torch share.
SHARED = "kconform.backends.shared"
#: For each back end that a saved model can be loaded on: the packages that this takes.
_LOADERS = {"tensorflow": (), "jax": ("jax",), "torch": ("torch",)}


def to(toolchain: str, name: str, driver: str, *needs: str, **fields: Any) -> Route:
    """Return a route to a toolchain's runtime. `needs` are the other packages that it takes."""
    record = TOOLCHAINS[toolchain]
    runtime = [each for each in record.needs if each == record.runtime]
    fields.setdefault("devices", tuple(device.name for device in record.devices))
    return Route(name, driver, toolchain=toolchain, needs=(*needs, *runtime), **fields)


def exporting(toolchain: str, driver: str, *ways: str) -> Route:
    """Return the route of `kconform export`, for a model that cannot go through TensorFlow.

    It tries the conversions of `ways` in turn. With none, such a model gets no file.
    """
    record = TOOLCHAINS[toolchain]
    usual = next(route for route in record.routes if route.writes)
    return to(toolchain, usual.name, driver, writes=True, ways=ways, devices=usual.devices)


def loaded_elsewhere(backend: str) -> list[Route]:
    """Return the routes that save a model on this back end, and load it on another."""
    return [
        Route(f"keras_to_{other}", f"{SHARED}.across:saved", needs=needs, loads_on=other)
        for other, needs in _LOADERS.items()
        if other != backend
    ]
