"""The model as JAX's converters get it for an export: flat, and not training."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from kconform.judge.evidence import Slot
from kconform.worker.model import interface
from kconform.worker.model.subject import Subject


def flat_function(subject: Subject) -> Callable[..., list[Any]]:
    def call(*inputs: Any) -> list[Any]:
        return interface.flatten(subject.model(subject.pack(inputs), training=False))

    return call


def symbolic_shape(slot: Slot, number: int) -> tuple[int | str, ...]:
    """Return an input's shape with a name for each dynamic axis. All inputs share their batch."""
    shape = slot.shape or ()
    names = ["batch", *(f"axis_{number}_{axis}" for axis in range(1, len(shape)))]
    return tuple(name if size is None else size for name, size in zip(names, shape, strict=False))
