"""Chooses the back end of a check, and refuses one that is not installed."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
from pathlib import Path

from kconform.backends import BACKENDS
from kconform.core.backend import BACKEND_VARIABLE, DEFAULT_BACKEND
from kconform.core.errors import InputError
from kconform.core.stack import Stack


def keras_setting() -> tuple[str, str | None]:
    """Return the back end that Keras would take here, and what sets it, if anything does."""
    if name := os.environ.get(BACKEND_VARIABLE):
        return name, BACKEND_VARIABLE
    file = Path(os.environ.get("KERAS_HOME", "~/.keras"), "keras.json").expanduser()
    # Keras too goes on without a file that it cannot read.
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        if (name := json.loads(file.read_bytes())["backend"]) != DEFAULT_BACKEND:
            return str(name), file.name
    return DEFAULT_BACKEND, None


def chosen_backend(given: str | None, stack: Stack) -> str:
    """Return the back end that was given, or else Keras' own."""
    name, origin = (given, None) if given else keras_setting()
    require_installed(name, stack, origin or "--backend")
    return name


def require_installed(name: str, stack: Stack, origin: str = "--backend") -> None:
    if name not in BACKENDS:
        raise InputError(
            f"{origin} names the back end {name!r}; choose {' or '.join(BACKENDS)} with --backend"
        )
    backend = BACKENDS[name]
    if backend.needs and not stack.has_keras(3):
        raise InputError(f"{origin} names {name}, which needs Keras 3, and {stack.python} has none")
    if any(package not in stack.versions for package in backend.needs):
        install = f"{shlex.quote(stack.python)} -m pip install 'kconform[{backend.extra}]'"
        raise InputError(
            f"{origin} names the back end {name}, which is not installed; run `{install}`, or in "
            f"a clone `./run --setup --backend {name}`, or give --backend {DEFAULT_BACKEND}"
        )
