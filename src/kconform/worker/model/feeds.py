"""Fits the given inputs to the model's shapes and dtypes, and splits them into batches."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf

from kconform.core.case import Case
from kconform.core.errors import InputError
from kconform.judge.evidence import Array, Feed, Slot

#: A dynamic batch is split so that one call gets about this many input elements, and two rows.
_MOST_ELEMENTS = 2**18


def reshaped(case: Case, slots: Sequence[Slot]) -> list[Slot]:
    """The inputs with the sizes that `--shape` sets."""
    shapes = {slot.label: tuple(slot.shape or ()) for slot in slots}
    for name, sizes in case.setup.shapes:
        if not name and len(slots) == 1:
            name = slots[0].label
        if name not in shapes:
            raise InputError(f"--shape must name one of the model's inputs: {list(shapes)}")
        declared = shapes[name]
        if len(sizes) != len(declared) or any(
            old not in (None, new) for old, new in zip(declared, sizes, strict=True)
        ):
            raise InputError(f"--shape gives {name!r} {sizes}, but the model takes {declared}")
        shapes[name] = sizes
    return [replace(slot, shape=shapes[slot.label]) for slot in slots]


def from_file(path: str) -> Feed:
    """The controller has made sure that it is a whole .npz or .npy file without objects."""
    loaded = np.load(path, allow_pickle=False)
    return {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)


def fitted(origin: str, feed: Feed, slots: Sequence[Slot], in_order: bool) -> list[Feed]:
    """The feed in the model's dtypes and batches, or a message that says what does not fit.

    Arrays without names are taken `in_order` by a model whose inputs are a list.
    """
    names = [slot.label for slot in slots]
    if list(feed) == [f"arr_{n}" for n in range(len(names))] and (in_order or len(names) == 1):
        feed = dict(zip(names, feed.values(), strict=True))
    if sorted(feed) != sorted(names):
        raise InputError(
            f"{origin} gives {list(feed)}, but the model takes {names}; "
            "key the arrays by those names"
        )
    batches = [_batches(origin, feed[slot.label], slot) for slot in slots]
    rows = {
        len(b[0]) for b, s in zip(batches, slots, strict=True) if s.shape and s.shape[0] is None
    }
    if len(set(map(len, batches))) > 1 or (len(rows) > 1 and not origin.endswith("inputs()")):
        raise InputError(f"{origin} gives the inputs different numbers of rows; give each the same")
    parts: list[Feed] = [
        dict(zip(names, arrays, strict=True)) for arrays in zip(*batches, strict=True)
    ]
    if len(rows) != 1 or not all(slot.shape and slot.shape[0] is None for slot in slots):
        return parts
    [whole], [count] = parts, rows
    step = max(2, _MOST_ELEMENTS * count // max(1, sum(value.size for value in whole.values())))
    return [{name: whole[name][at : at + step] for name in names} for at in range(0, count, step)]


def _batches(origin: str, value: Array, slot: Slot) -> list[Array]:
    start, shape = f"{origin} gives {slot.label!r}", tuple(slot.shape or ())
    rows = value[None] if value.ndim == len(shape) - 1 else value
    parts = [rows]
    if shape and shape[0] and rows.ndim and len(rows) and len(rows) % shape[0] == 0:
        parts = np.split(rows, len(rows) // shape[0])
    if not tf.TensorShape(shape).is_compatible_with(parts[0].shape):
        raise InputError(f"{start} the shape {value.shape}, but the model takes {shape}")
    if shape[:1] == (None,) and not len(rows):
        raise InputError(f"{start} no rows; give at least one")
    return [_cast(start, part, slot) for part in parts]


def _cast(start: str, value: Array, slot: Slot) -> Array:
    if slot.dtype == "string" and value.dtype.kind in "OSU":
        return np.array([*map(_text, value.ravel().tolist())], object).reshape(value.shape)
    if slot.dtype != "string" and (value.dtype.kind in "biuf" or "complex" in str(slot.dtype)):
        with np.errstate(invalid="ignore"):
            cast = np.asarray(value, tf.as_dtype(slot.dtype).as_numpy_dtype, order="C")
        if cast.dtype.kind not in "biu" or np.array_equal(cast, value):
            return cast
    what = "NaN, which does" if (value != value).any() else f"{value.dtype} values that do"
    raise InputError(f"{start} {what} not fit the model's {slot.dtype}")


def _text(item: str | bytes) -> str | bytes:
    """TensorFlow takes either. onnxruntime would take the `repr` of bytes for their text."""
    with contextlib.suppress(UnicodeDecodeError):
        return item.decode() if isinstance(item, bytes) else item
    return item
