"""A model's inputs: made to suit it, or given by the user and fitted to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.core.case import Case
from kconform.core.errors import InputError
from kconform.judge.evidence import Array, Feed, Slot
from kconform.worker.model import interface
from kconform.worker.model.loading import label
from kconform.worker.model.network import Call, Network, Ref

#: Sizes for dynamic axes. An image must survive the halvings of a typical network.
_BATCH, _LENGTH, _SIDE = 2, 8, 64
#: Layers that hand an input on with its meaning intact.
_TRANSPARENT = ("Cast", "Reshape", "Flatten", "Resizing", "CenterCrop", "Identity", "Random")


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


def suitable(case: Case, slots: Sequence[Slot], network: Network | None) -> Feed:
    rng = np.random.default_rng(0)
    refs = interface.flatten(network.inputs) if network else [None] * len(slots)
    feed = {}
    for slot, ref in zip(slots, refs, strict=True):
        if slot.dtype != "bool" and not any(kind in str(slot.dtype) for kind in ("int", "float")):
            raise InputError(f"{label(case)}: give the inputs; {slot.label!r} is {slot.dtype}")
        readers = _readers(network, ref) if network and ref else []
        values = _drawn(slot, _sizes(slot), readers, rng)
        feed[slot.label] = np.asarray(values).astype(tf.as_dtype(slot.dtype).as_numpy_dtype)
    return feed


def _sizes(slot: Slot) -> list[int]:
    shape = slot.shape or ()
    inner = _SIDE if len(shape) == 4 else _LENGTH
    return [(inner if axis else _BATCH) if n is None else n for axis, n in enumerate(shape)]


def _readers(network: Network, source: Ref) -> list[Any]:
    """The layers that are first to interpret an input, with the layers inside them."""
    carriers, readers = {source}, []
    for call in network.calls:
        if carriers.intersection(call.operands):
            if type(call.operation).__name__.startswith(_TRANSPARENT):
                carriers.update(call.results)
            else:
                readers += _with_inner(call)
    return readers


def _with_inner(call: Call) -> list[Any]:
    layers = getattr(call.operation, "_flatten_layers", None)
    return list(layers()) if layers else [call.operation]


def _drawn(slot: Slot, sizes: list[int], readers: Sequence[Any], rng: Any) -> Any:
    kinds = {type(reader).__name__: reader for reader in reversed(readers)}
    if vocabularies := [r.input_dim for r in readers if type(r).__name__ == "Embedding"]:
        # Where a layer embeds tokens and positions, the vocabulary is the larger table.
        top = max(vocabularies)
        ids = np.asarray(rng.integers(min(1, top - 1), top, sizes))
        ids.flat[:1] = top - 1
        return ids * _unpadded(sizes)
    if "CategoryEncoding" in kinds:
        return rng.integers(0, kinds["CategoryEncoding"].num_tokens, sizes)
    if "mask" in slot.label.lower() and len(sizes) == 2:
        return _unpadded(sizes)
    if slot.dtype == "bool":
        return rng.random(sizes) < 0.7
    if "Masking" in kinds and len(sizes) == 3:
        kept = _unpadded(sizes[:2])[..., None]
        return np.where(kept, rng.uniform(-2, 2, sizes), kinds["Masking"].mask_value)
    if "Rescaling" in kinds and np.max(np.abs(kinds["Rescaling"].scale)) < 0.05:
        # 1/255, 1/127.5 and the like all expect bytes.
        return np.round(255 * _picture(sizes, rng))
    if slot.dtype == "uint8":
        return 255 * _picture(sizes, rng)
    if "int" in str(slot.dtype):
        return rng.integers(0, 4, sizes)
    values = 4 * _picture(sizes, rng) - 2
    if "Normalization" in kinds and np.ndim(kinds["Normalization"].mean) <= len(sizes):
        layer = kinds["Normalization"]
        return np.asarray(layer.mean) + values * np.sqrt(np.asarray(layer.variance))
    return values


def _unpadded(sizes: Sequence[int]) -> Array:
    """Ones, with zeros for padding at the end of every second row, and of a lone row."""
    mask = np.ones(sizes, int)
    if len(sizes) > 1 and sizes[1] > 2:
        mask[min(1, sizes[0] - 1) :: 2, sizes[1] - sizes[1] // 3 :] = 0
    return mask


def _picture(sizes: Sequence[int], rng: Any) -> Any:
    """From 0 to 1. An image gets patches of colour, since pooling averages white noise away."""
    fine = rng.random(sizes)
    if len(sizes) != 4 or min(sizes[1:3]) < 16:
        return fine
    rows, columns = (np.arange(size) * 4 // size for size in sizes[1:3])
    return 0.7 * rng.random((sizes[0], 4, 4, sizes[3]))[:, rows][:, :, columns] + 0.3 * fine


def from_file(path: str) -> Feed:
    """The controller has made sure that it is a whole .npz or .npy file without objects."""
    loaded = np.load(path, allow_pickle=False)
    return {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)


def fitted(origin: str, feed: Feed, slots: Sequence[Slot]) -> list[Feed]:
    """The feed in the model's dtypes and batches, or a message that says what does not fit."""
    names = [slot.label for slot in slots]
    if list(feed) == ["arr_0"] and len(names) == 1:
        feed = {names[0]: feed["arr_0"]}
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
    return [dict(zip(names, arrays, strict=True)) for arrays in zip(*batches, strict=True)]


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
    if slot.dtype == "string":
        return value
    if value.dtype.kind in "biuf" or "complex" in str(slot.dtype):
        with np.errstate(invalid="ignore"):
            cast = value.astype(tf.as_dtype(slot.dtype).as_numpy_dtype, order="C")
        if cast.dtype.kind not in "biu" or np.array_equal(cast, value):
            return cast
    raise InputError(f"{start} {value.dtype} values that do not fit the model's {slot.dtype}")


def one_more_row(feed: Feed, names: Sequence[str]) -> Feed:
    """A second batch size, from the same rows in another order, so that the values stay valid."""
    return {
        name: np.concatenate([value[::-1], value[:1]]) if name in names else value
        for name, value in feed.items()
    }
