"""Keras' back ends, one folder each. A folder's __init__.py describes it and imports none of it."""

from __future__ import annotations

import importlib

from kconform.core.backend_record import Backend
from kconform.toolchains import TOOLCHAINS

_FOLDERS = ("tensorflow", "jax", "torch")

BACKENDS: dict[str, Backend] = {
    name: importlib.import_module(f"{__name__}.{name}").BACKEND for name in _FOLDERS
}
PACKAGES = {
    package.name: package
    for owners in (TOOLCHAINS, BACKENDS)
    for owner in owners.values()
    for package in owner.packages
}
