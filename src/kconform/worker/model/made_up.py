"""Makes up inputs that suit a model, by the layers that read them first."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.core.case import Case
from kconform.core.errors import InputError
from kconform.judge.evidence import Array, Feed, Slot
from kconform.worker.backend import as_numpy
from kconform.worker.model import interface
from kconform.worker.model.loading import label
from kconform.worker.model.network import Call, Network, Ref

#: Sizes for dynamic axes. An image must survive the halvings of a typical network.
_BATCH, _LENGTH, _SIDE = 2, 8, 64
#: Layers that hand an input on with its meaning intact.
_TRANSPARENT = ("Cast", "Reshape", "Flatten", "Resizing", "CenterCrop", "Identity", "Random")
#: These hand on a part of an input, such as one column.
_SELECTING = ("GetItem", "SlicingOpLambda", "Squeeze", "ExpandDims")
#: Limits on the rows that are made up to go through a vocabulary.
_MOST_ROWS, _MOST_BATCHES, _MOST_ELEMENTS = 4096, 32, 2**22


def suitable(case: Case, slots: Sequence[Slot], network: Network | None, seed: int = 0) -> Feed:
    """Return made-up inputs for the slots, with values that suit the layers that read them."""
    rng = np.random.default_rng(seed)
    refs: list[Any] = interface.flatten(network.inputs) if network else [None] * len(slots)
    pools = [
        _vocabulary(slot, _readers(network, ref, (*_TRANSPARENT, *_SELECTING, "Concatenate")))
        for slot, ref in zip(slots, refs, strict=True)
    ]
    rows = _rows(slots, pools)
    feed = {}
    for slot, ref, pool in zip(slots, refs, pools, strict=True):
        if not any(kind in str(slot.dtype) for kind in ("bool", "int", "float", "string")):
            raise InputError(f"{label(case)}: give the inputs; {slot.label!r} is {slot.dtype}")
        sizes = [rows, *_sizes(slot)[1:]] if rows else _sizes(slot)
        if pool:
            values = np.resize(rng.permutation(np.array(pool, object)), sizes)
        else:
            of_the_whole = _readers(network, ref, _TRANSPARENT)
            of_any_part = _readers(network, ref, _TRANSPARENT + _SELECTING)
            values = _drawn(slot, sizes, of_the_whole, _tables(of_any_part), rng)
        feed[slot.label] = np.asarray(values).astype(tf.as_dtype(slot.dtype).as_numpy_dtype)
    return feed


def _vocabulary(slot: Slot, readers: Sequence[Any]) -> list[Any]:
    """Return the values that an input's readers tell apart, and an unknown one if they take any."""
    pool: list[Any] = []
    text = slot.dtype == "string"
    for layer in readers:
        kind = type(layer).__name__
        if kind == "TextVectorization" and text:
            words = layer.get_vocabulary(include_special_tokens=False)
            pool += (" ".join(words[at : at + 4]) for at in range(0, len(words), 4))
        elif kind.endswith("Lookup") and getattr(layer, "invert", False) and not text:
            pool += range(layer.vocabulary_size())
        elif kind == ("StringLookup" if text else "IntegerLookup"):
            known = layer.get_vocabulary(include_special_tokens=False)
            pool.extend(known)
            if layer.num_oov_indices:
                pool.append("unknown" if text else max(known, default=0) + 1)
        elif kind == "Discretization" and not text and (edges := list(layer.bin_boundaries or ())):
            pool += [edges[0] - 1, *np.convolve(edges, [0.5, 0.5])[1:-1], edges[-1] + 1]
        elif kind == "Hashing":
            pool += (f"key{n}" if text else n for n in range(min(4 * layer.num_bins, 256)))
    return pool


def _rows(slots: Sequence[Slot], pools: Sequence[Sequence[Any]]) -> int | None:
    """Return how many rows it takes to go through each vocabulary, in whole batches.

    Return None if the usual number will do, or if the inputs have no batch size in common.
    """
    batches = {slot.shape[0] if slot.shape else 0 for slot in slots}
    if not any(pools) or len(batches) > 1 or 0 in batches:
        return None
    widths = [max(1, math.prod(_sizes(slot)[1:])) for slot in slots]
    wanted = max(math.ceil(len(pool) / n) for pool, n in zip(pools, widths, strict=True))
    wanted = min(wanted, _MOST_ROWS, _MOST_ELEMENTS // sum(widths))
    if batch := batches.pop():
        return batch * max(1, min(math.ceil(wanted / batch), _MOST_BATCHES))
    return max(wanted, _BATCH)


def _sizes(slot: Slot) -> list[int]:
    shape = slot.shape or ()
    inner = _SIDE if len(shape) == 4 else _LENGTH
    usual = [inner if axis else _BATCH for axis in range(len(shape))]
    return [usual[axis] if size is None else size for axis, size in enumerate(shape)]


def _readers(network: Network | None, source: Ref, transparent: tuple[str, ...]) -> list[Any]:
    """Return the first layers that interpret an input, with the layers inside them."""
    if network is None:
        return []
    carriers = {source}
    readers = []
    for call in network.calls:
        if carriers.intersection(call.operands):
            if type(call.operation).__name__.startswith(transparent):
                carriers.update(call.results)
            else:
                readers += _with_inner(call)
    return readers


def _with_inner(call: Call) -> list[Any]:
    layers = getattr(call.operation, "_flatten_layers", None)
    return list(layers()) if layers else [call.operation]


def _tables(readers: Sequence[Any]) -> list[int]:
    """Return the number of rows of each embedding among the readers."""
    return [reader.input_dim for reader in readers if type(reader).__name__ == "Embedding"]


def _drawn(
    slot: Slot, sizes: list[int], readers: Sequence[Any], tables: Sequence[int], rng: Any
) -> Any:
    """Return random values in the range that the input's readers expect."""
    if slot.dtype == "string":
        return np.resize(np.array(["one", "two words", "größe", ""], object), sizes)
    kinds = {type(reader).__name__: reader for reader in reversed(readers)}
    if vocabularies := _tables(readers):
        # Where a layer embeds tokens and positions, the vocabulary is the larger table.
        top = max(vocabularies)
        ids = np.asarray(rng.integers(min(1, top - 1), top, sizes))
        ids.flat[:1] = top - 1
        return ids * _unpadded(sizes)
    if tables and "int" in str(slot.dtype):
        # Its columns go to different embeddings.
        return rng.integers(0, min(tables), sizes)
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
        return as_numpy(layer.mean) + values * np.sqrt(as_numpy(layer.variance))
    return values


def _unpadded(sizes: Sequence[int]) -> Array:
    """Return a mask of ones, with zeros for padding at the end of every second or a lone row."""
    mask = np.ones(sizes, int)
    if len(sizes) > 1 and sizes[1] > 2:
        mask[min(1, sizes[0] - 1) :: 2, sizes[1] - sizes[1] // 3 :] = 0
    return mask


def _picture(sizes: Sequence[int], rng: Any) -> Any:
    """Return random values from 0 to 1.

    An image gets patches of colour, since pooling would average white noise away.
    """
    fine = rng.random(sizes)
    if len(sizes) != 4 or min(sizes[1:3]) < 16:
        return fine
    rows, columns = (np.arange(size) * 4 // size for size in sizes[1:3])
    return 0.7 * rng.random((sizes[0], 4, 4, sizes[3]))[:, rows][:, :, columns] + 0.3 * fine
