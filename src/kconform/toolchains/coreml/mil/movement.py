"""Ops that make, move or pick elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kconform.toolchains.coreml.mil.semantics import documented, op, valid

_COMBINE: dict[str, Any] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
}


def ints(vector: Any) -> list[int]:
    return [int(item) for item in np.ravel(vector)]


@op
def shape(x: Any) -> Any:
    return np.array(x.shape, int)


@op
def fill(shape: Any, value: Any = 0.0) -> Any:
    valid(min(ints(shape), default=0) >= 0, f"the shape {ints(shape)} is negative")
    return np.full(ints(shape), value)


@op
def range_1d(start: Any, end: Any, step: Any) -> Any:
    return np.arange(start.item(), end.item(), step.item())


@op
def reshape(x: Any, shape: Any) -> Any:
    sizes = ints(shape)
    if 0 in sizes and x.size:
        documented(len(sizes) == x.ndim, "with a 0 in a shape of another rank")
        sizes = [size or old for size, old in zip(sizes, x.shape, strict=True)]
    known = math.prod(size for size in sizes if size != -1)
    documented(known or -1 not in sizes, "with both 0 and -1")
    fits = x.size % known == 0 if -1 in sizes else x.size == known
    valid(fits and sizes.count(-1) <= 1, f"cannot make {sizes} of {x.shape}")
    return x.reshape(sizes)


@op
def flatten2d(x: Any, axis: Any = 1) -> Any:
    return x.reshape(math.prod(x.shape[: int(axis)]), math.prod(x.shape[int(axis) :]))


@op
def expand_dims(x: Any, axes: Any) -> Any:
    return np.expand_dims(x, tuple(ints(axes)))


@op
def squeeze(x: Any, axes: Any = None) -> Any:
    chosen = range(x.ndim) if axes is None else ints(axes)
    return np.squeeze(x, tuple(axis for axis in chosen if x.shape[axis] == 1))


@op
def transpose(x: Any, perm: Any) -> Any:
    return np.transpose(x, ints(perm))


@op
def reverse(x: Any, axes: Any = None) -> Any:
    return np.flip(x, None if axes is None else tuple(ints(axes)))


@op
def reverse_sequence(x: Any, lengths: Any, seq_axis: Any = 0, batch_axis: Any = 0) -> Any:
    result = x.copy()
    rows = np.moveaxis(result, (int(batch_axis), int(seq_axis)), (0, 1))
    for row, length in zip(rows, ints(lengths), strict=True):
        row[:length] = row[:length][::-1].copy()
    return result


@op
def tile(x: Any, reps: Any) -> Any:
    return np.tile(x, ints(reps))


@op
def concat(values: Any, axis: Any, interleave: Any = False) -> Any:
    parts = [np.atleast_1d(value) for value in values]
    rest = {tuple(np.delete(part.shape, int(axis))) for part in parts}
    valid(len(rest) == 1, f"cannot join {[part.shape for part in parts]}")
    joined = np.concatenate(parts, int(axis))
    if interleave:
        return np.stack(parts, int(axis) % joined.ndim + 1).reshape(joined.shape)
    return joined


@op
def stack(values: Any, axis: Any) -> Any:
    valid(len({value.shape for value in values}) == 1, "the shapes differ")
    return np.stack(values, int(axis))


@op
def split(x: Any, axis: Any, num_splits: Any = None, split_sizes: Any = None) -> Any:
    length = x.shape[axis]
    sizes = [length // num_splits] * int(num_splits) if split_sizes is None else ints(split_sizes)
    valid(sum(sizes) == length, f"cannot split an axis of {length} into {sizes}")
    return list(np.split(x, np.cumsum(sizes[:-1], dtype=int), int(axis)))


@op
def slice_by_index(
    x: Any,
    begin: Any,
    end: Any,
    stride: Any = None,
    begin_mask: Any = None,
    end_mask: Any = None,
    squeeze_mask: Any = None,
) -> Any:
    def at(vector: Any, axis: int, default: int) -> int:
        if vector is None:
            return default
        valid(axis < len(vector), f"{len(vector)} bounds or masks for an operand of rank {x.ndim}")
        return int(vector[axis])

    key: list[int | slice] = []
    for axis, size in enumerate(x.shape):
        start = None if at(begin_mask, axis, 0) else at(begin, axis, 0)
        if at(squeeze_mask, axis, 0):
            valid(-size <= (start or 0) < size, f"the index {start} is outside an axis of {size}")
            key.append(start or 0)
        else:
            stop = None if at(end_mask, axis, 0) else at(end, axis, 0)
            key.append(slice(start, stop, at(stride, axis, 1)))
    return x[tuple(key)]


@op
def slice_by_size(x: Any, begin: Any, size: Any) -> Any:
    key = []
    for start, count, length in zip(ints(begin), ints(size), x.shape, strict=True):
        first = start + length if start < 0 else start
        key.append(slice(first, None if count == -1 else first + count))
    return x[tuple(key)]


@op
def crop(x: Any, crop_height: Any, crop_width: Any) -> Any:
    (top, bottom), (left, right) = ints(crop_height), ints(crop_width)
    return x[..., top : x.shape[-2] - bottom, left : x.shape[-1] - right]


@op
def pad(x: Any, pad: Any, mode: str = "constant", constant_val: Any = 0) -> Any:
    pairs = np.reshape(pad, (-1, 2)).tolist()
    widths = [(0, 0)] * (x.ndim - len(pairs)) + pairs
    documented(np.min(widths) >= 0, "with a negative amount")
    if mode == "constant":
        return np.pad(x, widths, constant_values=constant_val)
    most = [size - 1 if mode == "reflect" else size for size in x.shape]
    within = all(max(pair) <= max(n, 0) for pair, n in zip(widths, most, strict=True))
    valid(within, f"cannot {mode} {x.shape} by {pairs}")
    return np.pad(x, widths, "reflect") if mode == "reflect" else np.pad(x, widths, "edge")


@op
def sliding_windows(x: Any, axis: Any, size: Any, stride: Any = 1) -> Any:
    starts = np.arange(0, x.shape[axis] - size + 1, stride)
    return np.take(x, starts[:, None] + np.arange(size), int(axis))


@op
def band_part(x: Any, lower: Any = -1, upper: Any = -1) -> Any:
    below = np.subtract.outer(np.arange(x.shape[-2]), np.arange(x.shape[-1]))
    inside = ((lower < 0) | (below <= lower)) & ((upper < 0) | (-below <= upper))
    documented(np.isfinite(np.where(inside, 0, x)).all(), "with NaN or infinity outside the band")
    return np.where(inside, x, 0)


@op
def one_hot(
    indices: Any, one_hot_vector_size: Any, axis: Any = -1, on_value: Any = 1, off_value: Any = 0
) -> Any:
    hot = indices[..., None] == np.arange(one_hot_vector_size.item())
    return np.moveaxis(np.where(hot, on_value, off_value), -1, int(axis))


@op
def non_zero(x: Any) -> Any:
    return np.argwhere(x)


def _in_range(indices: Any, sizes: Any) -> None:
    limit = np.asarray(sizes)
    documented(np.all((-limit <= indices) & (indices < limit)), "with an index out of range")


@op
def gather(
    x: Any, indices: Any, axis: Any = 0, batch_dims: Any = 0, validate_indices: Any = False
) -> Any:
    if batch_dims:
        inner = int(axis) % x.ndim - 1
        rows = zip(x, indices, strict=True)
        return np.stack([gather(row, picks, inner, batch_dims - 1) for row, picks in rows])
    _in_range(indices, x.shape[axis])
    return np.take(x, indices, int(axis))


@op
def gather_along_axis(x: Any, indices: Any, axis: Any = 0, validate_indices: Any = False) -> Any:
    _in_range(indices, x.shape[axis])
    return np.take_along_axis(x, indices, int(axis))


@op
def gather_nd(x: Any, indices: Any, batch_dims: Any = 0, validate_indices: Any = False) -> Any:
    if batch_dims:
        rows = zip(x, indices, strict=True)
        return np.stack([gather_nd(row, picks, batch_dims - 1) for row, picks in rows])
    _in_range(indices, x.shape[: indices.shape[-1]])
    return x[tuple(np.moveaxis(indices, -1, 0))]


def _scattered(data: Any, key: Any, updates: Any, mode: str) -> Any:
    result = data.copy()
    if mode == "update":
        result[key] = updates
        documented(np.array_equal(result[key], updates, equal_nan=True), "with a repeated index")
    else:
        _COMBINE[mode].at(result, key, updates)
    return result


@op
def scatter(data: Any, indices: Any, updates: Any, axis: Any = 0, mode: str = "add") -> Any:
    _in_range(indices, data.shape[axis])
    return _scattered(data, (*[slice(None)] * (int(axis) % data.ndim), indices), updates, mode)


@op
def scatter_nd(data: Any, indices: Any, updates: Any, mode: str = "add") -> Any:
    _in_range(indices, data.shape[: indices.shape[-1]])
    return _scattered(data, tuple(np.moveaxis(indices, -1, 0)), updates, mode)
