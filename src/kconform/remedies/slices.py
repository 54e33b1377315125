"""Reads a StridedSlice back into the key that Python wrote."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


def slice_key(
    op: Any, begin: Sequence[Any], end: Sequence[Any], strides: Sequence[Any]
) -> list[Any]:
    """The parts of `x[key]`. The bounds may be numbers or tensors."""
    key: list[Any] = []
    for i, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        masks = ("ellipsis", "new_axis", "shrink_axis", "begin", "end")
        on = {name for name in masks if op.get_attr(f"{name}_mask") >> i & 1}
        if "ellipsis" in on or "new_axis" in on:
            key.append(Ellipsis if "ellipsis" in on else None)
        elif "shrink_axis" in on:
            key.append(start)
        else:
            start, stop = None if "begin" in on else start, None if "end" in on else stop
            key.append(slice(start, stop, None if isinstance(step, int) and step == 1 else step))
    return key


def without_ellipsis(key: Sequence[Any], rank: int) -> list[Any]:
    """The same key, with a part for every axis."""
    at = next((i for i, part in enumerate(key) if part is Ellipsis), len(key))
    width = rank - sum(part is not None and part is not Ellipsis for part in key)
    return [*key[:at], *[slice(None)] * width, *key[at + 1 :]]
