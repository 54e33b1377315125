"""Fits the given inputs to the model's shapes and dtypes, and splits them into batches."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.core.case import Case
from kconform.core.errors import InputError
from kconform.judge.evidence import Array, Feed, Slot, as_array
from kconform.worker.model import stored
from kconform.worker.model.holdout import LEAST_BATCHES, LEAST_ROWS
from kconform.worker.model.ranges import sole_input
from kconform.worker.model.stored import LazyFeed, rows_of
from kconform.worker.server import progress

#: A dynamic batch is split so that one call gets about this many input elements, and two rows.
_MOST_ELEMENTS = 2**18


def reshaped(case: Case, slots: Sequence[Slot]) -> list[Slot]:
    """Return the inputs with the sizes that `--shape` sets."""
    shapes = {slot.label: tuple(slot.shape or ()) for slot in slots}
    for name, sizes in case.setup.shapes:
        name = name or sole_input(case, slots)
        if name not in shapes:
            raise InputError(f"--shape must name one of the model's inputs: {list(shapes)}")
        declared = shapes[name]
        if len(sizes) != len(declared) or any(
            old not in (None, new) for old, new in zip(declared, sizes, strict=True)
        ):
            raise InputError(f"--shape gives {name!r} {sizes}, but the model takes {declared}")
        shapes[name] = sizes
    if case.setup.single_rows:
        shapes = {k: (1, *v[1:]) if v[:1] == (None,) else v for k, v in shapes.items()}
    return [replace(slot, shape=shapes[slot.label]) for slot in slots]


def sized_as_fed(slot: Slot, fed: Sequence[Feed]) -> Slot:
    """Return the input with the sizes that it has in these feeds. One that varies is dynamic."""
    sizes = zip(*(feed[slot.label].shape for feed in fed), strict=True)
    shape = tuple(each[0] if len(set(each)) == 1 else None for each in sizes)
    return Slot(slot.label, shape, slot.dtype, slot.promised)


def fitted(
    origin: str,
    feed: Feed,
    slots: Sequence[Slot],
    in_order: bool,
    from_a_file: bool,
    divided: bool = False,
) -> list[Feed]:
    """Return the feed in the model's batches and dtypes, or raise InputError if it cannot fit.

    Arrays without names are taken `in_order` by a model whose inputs are a list. With `divided`,
    many rows make many batches, however small they are.
    """
    names = [slot.label for slot in slots]
    if list(feed) == [f"arr_{n}" for n in range(len(names))] and (in_order or len(names) == 1):
        feed = dict(zip(names, feed.values(), strict=True))
    if from_a_file and len(feed) == len(names) == 1:
        feed = dict(zip(names, feed.values(), strict=True))
    if sorted(feed) != sorted(names):
        example = next((key for key in feed if key.lower().startswith("x")), "KEY")
        choose = ""
        if from_a_file and len(names) == 1:
            choose = f", or choose one, as {origin}:{example}"
        raise InputError(
            f"{origin} gives {list(feed)}, but the model takes {names}; "
            f"key the arrays by those names{choose}"
        )
    starts = {slot.label: f"{origin} gives {slot.label!r}" for slot in slots}
    arrays = {slot.label: _with_batch(feed[slot.label], slot) for slot in slots}
    batches = [_batches(starts[s.label], feed[s.label].shape, arrays[s.label], s) for s in slots]
    dynamic = [arrays[slot.label] for slot in slots if slot.shape and slot.shape[0] is None]
    rows = set(map(len, dynamic))
    if len(set(map(len, batches))) > 1 or (len(rows) > 1 and from_a_file):
        raise InputError(f"{origin} gives the inputs different numbers of rows; give each the same")
    if len(rows) == 1 and len(dynamic) == len(slots):
        [count] = rows
        step = max(2, _MOST_ELEMENTS * count // max(1, sum(value.size for value in dynamic)))
        if divided and count >= LEAST_ROWS:
            step = min(step, count // LEAST_BATCHES)
        batches = [[slice(at, at + step) for at in range(0, count, step)]] * len(slots)

    def read(slot: Slot, part: Any) -> Array:
        return _cast(starts[slot.label], rows_of(arrays[slot.label], part), slot)

    def batch(*parts: Any) -> Feed:
        lazy = LazyFeed({s.label: partial(read, s, p) for s, p in zip(slots, parts, strict=True)})
        progress()
        # Reading it once raises if its values do not fit the dtypes.
        whole = dict(lazy)
        return lazy if sum(value.nbytes for value in arrays.values()) > stored.LARGE else whole

    return [batch(*parts) for parts in zip(*batches, strict=True)]


def _with_batch(value: Array, slot: Slot) -> Array:
    """Add an axis if one is missing: a last one of size 1, as Keras does, or else the batch."""
    shape = tuple(slot.shape or ())
    if value.ndim != len(shape) - 1:
        return value
    rows_fit = value.ndim and tf.TensorShape(shape[1:-1]).is_compatible_with(value.shape[1:])
    one_sample = tf.TensorShape(shape[1:]).is_compatible_with(value.shape)
    if shape[-1] == 1 and rows_fit and not one_sample:
        return value[..., None]
    return np.asarray(value)[None]


def _batches(start: str, given: Sequence[int], rows: Array, slot: Slot) -> list[Any]:
    """Return for each call the index that selects its rows. Raise InputError for a wrong shape."""
    shape, sizes = tuple(slot.shape or ()), rows.shape
    parts: list[Any] = [...]
    if shape and shape[0] and rows.ndim and len(rows) and len(rows) % shape[0] == 0:
        parts = [slice(at, at + shape[0]) for at in range(0, len(rows), shape[0])]
        sizes = (shape[0], *sizes[1:])
    if not tf.TensorShape(shape).is_compatible_with(sizes):
        raise InputError(f"{start} the shape {given}, but the model takes {shape}")
    if shape[:1] == (None,) and not len(rows):
        raise InputError(f"{start} no rows; give at least one")
    return parts


def _cast(start: str, value: Array, slot: Slot) -> Array:
    if slot.dtype == "string" and value.dtype.kind in "OSU":
        return as_fed(value)
    if slot.dtype != "string" and (value.dtype.kind in "biuf" or "complex" in str(slot.dtype)):
        with np.errstate(invalid="ignore"):
            cast = np.asarray(value, tf.as_dtype(slot.dtype).as_numpy_dtype, order="C")
        if cast.dtype.kind not in "biu" or np.array_equal(cast, value):
            return cast
    what = "NaN, which does" if (value != value).any() else f"{value.dtype} values that do"
    raise InputError(f"{start} {what} not fit the model's {slot.dtype}")


def as_fed(tensor: Any) -> Array:
    """Return the tensor as an array, with its strings in the form that every runtime takes."""
    return as_array(tensor, _text)


def _text(item: str | bytes) -> str | bytes:
    """Return the item as `str`, if it is valid UTF-8.

    TensorFlow takes either type, but onnxruntime would take the `repr` of bytes for their text.
    """
    with contextlib.suppress(UnicodeDecodeError):
        return item.decode() if isinstance(item, bytes) else item
    return item
