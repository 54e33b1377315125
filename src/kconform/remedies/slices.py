"""Reads a StridedSlice back into the key that Python wrote."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


def slice_key(
    op: Any, begin: Sequence[Any], end: Sequence[Any], strides: Sequence[Any]
) -> list[Any]:
    """Return the parts of `key` in the `x[key]` that a StridedSlice computes.

    The bounds may be numbers or tensors.
    """
    key: list[Any] = []
    for i, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        masks = ("ellipsis", "new_axis", "shrink_axis", "begin", "end")
        on = {name for name in masks if op.get_attr(f"{name}_mask") >> i & 1}
        if "ellipsis" in on:
            key.append(Ellipsis)
        elif "new_axis" in on:
            key.append(None)
        elif "shrink_axis" in on:
            key.append(start)
        else:
            if "begin" in on:
                start = None
            if "end" in on:
                stop = None
            if isinstance(step, int) and step == 1:
                step = None
            key.append(slice(start, stop, step))
    return key


def without_ellipsis(key: Sequence[Any], rank: int) -> list[Any]:
    """Return the same key with a part for every axis, by filling in full slices."""
    at = next((i for i, part in enumerate(key) if part is Ellipsis), len(key))
    width = rank - sum(part is not None and part is not Ellipsis for part in key)
    return [*key[:at], *[slice(None)] * width, *key[at + 1 :]]
