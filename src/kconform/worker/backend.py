"""The Keras back end of this worker, which the pool chose before the process began."""

from __future__ import annotations

import importlib
import os
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from kconform.core.backend import BACKEND_VARIABLE, DEFAULT_BACKEND
from kconform.core.backend_record import Backend
from kconform.judge.evidence import Array, Slot
from kconform.worker.work import Work

# Imported by name, since the back ends' folders also hold drivers, which import the worker.
BACKENDS: dict[str, Backend] = importlib.import_module("kconform.backends").BACKENDS
BACKEND = BACKENDS[os.environ.get(BACKEND_VARIABLE) or DEFAULT_BACKEND]


@cache
def _tensors() -> Any:
    """Return the back end's `tensors` module."""
    return importlib.import_module(f"{BACKEND.module}.tensors")


def as_tensor(value: Any) -> Any:
    return _tensors().as_tensor(value)


def as_numpy(tensor: Any) -> Array:
    array: Array = _tensors().as_numpy(tensor)
    return array


def spec(slot: Slot) -> Any:
    """Return what `model.export` takes as the description of an input."""
    return _tensors().spec(slot)


def inference() -> AbstractContextManager[None]:
    """Return the scope for a call whose gradients nobody needs."""
    scope: AbstractContextManager[None] = _tensors().inference()
    return scope


def counting(work: Work) -> AbstractContextManager[Any]:
    """Return a scope within which the work of a model's calls is added to `work`."""
    scope: AbstractContextManager[Any] = _tensors().counting(work)
    return scope
