"""Remedies for ops that move elements. Most become gathers, which every toolchain gets right."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.remedies.constants import constant
from kconform.remedies.replay import OldOp
from kconform.remedies.rules import rewrites, size, sizes
from kconform.remedies.slices import slice_key, without_ellipsis
from kconform.remedies.trace import SELECTS, reads_state


def take(x: Any, indices: Any, axis: int) -> Any:
    """Gather along an axis. The indices may be a list, an array or a tensor."""
    if _picks_nothing(indices):
        # Some runtimes fail on a gather with no indices.
        lengths = [0 if each == axis else -1 for each in range(x.shape.rank)]
        return tf.slice(x, [0] * x.shape.rank, lengths)
    known = isinstance(indices, (list, np.ndarray))
    return tf.gather(x, tf.constant(indices, tf.int32) if known else indices, axis=axis)


def _picks_nothing(indices: Any) -> bool:
    return isinstance(indices, (list, np.ndarray)) and not len(indices)


def _numbers(vector: Any) -> list[Any]:
    """Return a vector's elements: each as a number if it is fixed, and otherwise as a tensor."""
    if (known := constant(vector)) is not None:
        return list(known.tolist())
    elements = vector.op.inputs if vector.op.type == "Pack" else tf.unstack(vector)
    items = [(each, constant(each)) for each in elements]
    return [tf.cast(each, tf.int32) if value is None else int(value) for each, value in items]


def indices_of(part: slice, length: Any) -> Any:
    """Return the positions that a slice picks on an axis. Any of the numbers may be a tensor."""
    if not any(map(tf.is_tensor, (part.start, part.stop, part.step, length))):
        return list(range(length)[part])
    step = 1 if part.step is None else part.step
    # This is 1 for a negative step and else 0. It may be a tensor, so it is used in arithmetic.
    back = tf.cast(step < 0, tf.int32) if tf.is_tensor(step) else int(step < 0)

    def position(bound: Any, default: Any) -> Any:
        if bound is None:
            return default
        before = tf.cast(bound < 0, tf.int32) if tf.is_tensor(bound) else int(bound < 0)
        return tf.minimum(tf.maximum(bound + before * length, -back), length - back)

    start = position(part.start, back * (length - 1))
    stop = position(part.stop, (1 - back) * length - back)
    sign = 1 - 2 * back
    count = (tf.maximum((stop - start) * sign, 0) + step * sign - 1) // (step * sign)
    return start + tf.range(count) * step


@rewrites("slice_by_gather", "StridedSlice")
def sliced(
    node: OldOp, x: Any, *bounds: Any, indices: Callable[[slice, Any], Any] = indices_of
) -> Any:
    """Write a StridedSlice as a gather on each axis. `indices` gives the positions of a slice."""
    if x.shape.rank is None or not bounds[0].shape.is_fully_defined():
        return None
    key = without_ellipsis(slice_key(node.op, *map(_numbers, bounds)), x.shape.rank)
    dropped = []
    picked: dict[int, Any] = {}
    for axis, part in enumerate(part for part in key if part is not None):
        if not isinstance(part, slice):
            at = part % size(x, axis) if tf.is_tensor(part) or part < 0 else part
            picked[axis] = tf.reshape(at, [1]) if tf.is_tensor(at) else [at]
            dropped.append(axis)
        elif any(each is not None for each in (part.start, part.stop, part.step)):
            picked[axis] = indices(part, size(x, axis))
    # OpenVINO crashes on a gather from an empty tensor, so an axis is emptied last.
    for axis in sorted(picked, key=lambda each: _picks_nothing(picked[each])):
        x = take(x, picked[axis], axis)
    if dropped:
        x = tf.squeeze(x, dropped)
    for axis, part in enumerate(part for part in key if part is None or isinstance(part, slice)):
        if part is None:
            x = tf.expand_dims(x, axis)
    return x


@rewrites("lookup_by_search", "LookupTableFindV2")
def lookup(node: OldOp, table: Any, x: Any, default: Any) -> Any:
    """Write a table lookup as a binary search in the sorted keys, with a gather per halving."""
    if not x.dtype.is_integer or (absent := tf.get_static_value(default)) is None:
        return None
    with tf.init_scope():
        pair = tf.raw_ops.LookupTableExportV2(
            table_handle=table, Tkeys=x.dtype, Tvalues=default.dtype
        )
    keys, values = map(np.array, pair)
    if not len(keys):
        return None
    halvings = (len(keys) - 1).bit_length()
    order = np.pad(np.argsort(keys), (0, 2**halvings - len(keys)), "edge")
    keys, flat = tf.constant(keys[order]), tf.reshape(x, [-1])
    at = tf.zeros_like(flat, tf.int32)
    for step in reversed(range(halvings)):
        at += 2**step * tf.cast(tf.gather(keys, at + 2**step) <= flat, tf.int32)
    found = tf.cast(tf.equal(tf.gather(keys, at), flat), tf.int32)
    choices = tf.constant(np.insert(values[order], 0, absent))
    return tf.reshape(tf.gather(choices, (at + 1) * found), sizes(x))


@rewrites("stated_sizes", "LookupTableFindV2")
def lookup_of_stated_sizes(node: OldOp, table: Any, x: Any, default: Any) -> Any:
    """Reshape a lookup's result to the shape of its keys, which the op itself does not state."""
    if x.shape.rank is None or default.shape.rank != 0:
        return None
    (found,) = node.again(table, x, default)
    return tf.reshape(found, sizes(x))


@rewrites("move_by_gather", "Roll")
def roll(node: OldOp, x: Any, shifts: Any, axes: Any) -> Any:
    shifts, axes = constant(shifts), constant(axes)
    if shifts is None or axes is None or x.shape.rank is None:
        return None
    for shift, axis in zip(np.ravel(shifts).tolist(), np.ravel(axes) % x.shape.rank, strict=True):
        length = size(x, axis)
        if tf.is_tensor(length):
            # The operand stays positive, where the toolchains agree on a remainder.
            x = take(x, (tf.range(length) + abs(shift) * length - shift) % length, axis)
        else:
            x = take(x, np.roll(np.arange(length), shift), axis)
    return x


@rewrites("move_by_gather", "ReverseV2")
def flip(node: OldOp, x: Any, axes: Any) -> Any:
    if (axes := constant(axes)) is None or x.shape.rank is None:
        return None
    for axis in np.ravel(axes) % x.shape.rank:
        x = take(x, indices_of(slice(None, None, -1), size(x, axis)), axis)
    return x


@rewrites("move_by_gather", "Tile")
def tile(node: OldOp, x: Any, repeats: Any) -> Any:
    if (repeats := constant(repeats)) is None or not repeats.all():
        return None
    for axis in np.flatnonzero(repeats > 1).tolist():
        once = indices_of(slice(None), size(x, axis))
        x = take(x, tf.concat([once] * repeats[axis], 0), axis)
    return x


@rewrites("move_by_gather", "SplitV")
def split(node: OldOp, x: Any, lengths: Any, axis: Any) -> Any:
    lengths, axis = constant(lengths), constant(axis)
    if lengths is None or axis is None or x.shape.rank is None or not x.shape[axis]:
        return None
    lengths = np.where(lengths < 0, x.shape[axis] - lengths[lengths >= 0].sum(), lengths)
    parts = np.split(np.arange(x.shape[axis]), np.cumsum(lengths)[:-1])
    return [take(x, part, axis % x.shape.rank) for part in parts]


@rewrites("move_by_gather", "Split")
def even_split(node: OldOp, axis: Any, x: Any) -> Any:
    if (at := constant(axis)) is None or x.shape.rank is None or not x.shape[at]:
        return None
    count = node.attr("num_split")
    return split(node, x, tf.constant([x.shape[at] // count] * count), axis)


@rewrites("move_by_gather", "Squeeze")
def squeeze(node: OldOp, x: Any) -> Any:
    if x.shape.rank is None or not (axes := node.attr("squeeze_dims")):
        return None
    for axis in sorted((axis % x.shape.rank for axis in axes), reverse=True):
        x = tf.gather(x, 0, axis=axis)
    return x


@rewrites("move_by_gather", "MirrorPad")
def mirror_pad(node: OldOp, x: Any, paddings: Any, mode: str | None = None) -> Any:
    if (margins := _margins(x, paddings)) is None:
        return None
    how: Any = mode or node.attr("mode").lower()
    for axis, (before, after) in margins.items():
        length = size(x, axis)
        if tf.is_tensor(length):
            # A reflection does not repeat the element at the edge.
            inward = np.arange(max(before, after), dtype=np.int32) + (how == "reflect")
            places = _between(inward[:before][::-1], length, length - (inward[:after] + 1))
        else:
            places = np.pad(np.arange(length), (before, after), how)
        x = take(x, places, axis)
    return x


@rewrites("move_by_gather", "Pad", "PadV2")
def constant_pad(node: OldOp, x: Any, paddings: Any, value: Any = 0) -> Any:
    """Put the padding value in front of each padded axis, and gather it for the margins."""
    if (margins := _margins(x, paddings)) is None:
        return None
    for axis, (before, after) in margins.items():
        length, shape = size(x, axis), sizes(x)
        filler = tf.fill([*shape[:axis], 1, *shape[axis + 1 :]], tf.cast(value, x.dtype))
        if tf.is_tensor(length):
            places = _between(np.full(before, -1, np.int32), length, np.full(after, -1, np.int32))
        else:
            places = np.pad(np.arange(length), (before, after), constant_values=-1)
        x = take(tf.concat([filler, x], axis), places + 1, axis)
    return x


def _margins(x: Any, paddings: Any) -> dict[int, list[int]] | None:
    """Return the two amounts of each padded axis, or None if they vary or such an axis is empty."""
    if (amounts := constant(paddings)) is None or x.shape.rank is None:
        return None
    margins = {axis: pair for axis, pair in enumerate(amounts.tolist()) if any(pair)}
    return None if any(x.shape[axis] == 0 for axis in margins) else margins


def _between(before: Any, length: Any, after: Any) -> Any:
    """Return the positions of an axis of dynamic length, between those for its margins."""
    # Some runtimes fail on an empty part.
    parts = [part for part in (before, tf.range(length), after) if part.shape[0] != 0]
    return tf.concat(parts, 0)


@rewrites("move_by_gather", "MatrixDiagPartV3")
def diagonal(node: OldOp, x: Any, offset: Any, padding: Any) -> Any:
    offset = constant(offset)
    if offset is None or len(set(np.ravel(offset))) > 1 or not x.shape[-2:].is_fully_defined():
        return None
    places = np.arange(x.shape[-2] * x.shape[-1]).reshape(x.shape[-2:])
    flat = tf.reshape(x, [*sizes(x)[:-2], places.size])
    return take(flat, places.diagonal(np.ravel(offset)[0]), flat.shape.rank - 1)


@rewrites("diagonal_by_selection", "MatrixDiagV3")
def diagonal_matrix(node: OldOp, x: Any, offset: Any, rows: Any, columns: Any, fill: Any) -> Any:
    offset, shape = constant(offset), node.result.shape[-2:]
    if offset is None or np.any(offset) or not x.shape[-1] or shape != [x.shape[-1]] * 2:
        return None
    return tf.where(np.eye(x.shape[-1], dtype=bool), tf.expand_dims(x, -1), fill)


@rewrites("broadcast_by_tile", "BroadcastTo")
def broadcast(node: OldOp, x: Any, shape: Any) -> Any:
    rank = shape.shape[0]
    if x.shape.rank is None or rank is None:
        return None
    if x.shape.rank < rank:
        x = tf.reshape(x, [1] * (rank - x.shape.rank) + sizes(x))
    return tf.tile(x, tf.maximum(tf.cast(shape, tf.int32) // tf.maximum(tf.shape(x), 1), 0))


@rewrites("broadcast_by_tile", "Maximum")
def at_least_zeros(node: OldOp, a: Any, b: Any) -> Any:
    """Tile the operand of a maximum with zeros, which a converter may take for a plain ReLU."""
    for x, zeros in ((a, b), (b, a)):
        value = constant(zeros)
        if value is not None and not np.any(value) and x.shape.rank is not None:
            rank = max(x.shape.rank, value.ndim)
            x = tf.reshape(x, [1] * (rank - x.shape.rank) + sizes(x))
            lengths = [1] * (rank - value.ndim) + list(value.shape)
            return tf.nn.relu(tf.tile(x, tf.where(tf.equal(tf.shape(x), 1), lengths, 1)))
    return None


@rewrites("flat_gather", "GatherV2")
def batched_gather(node: OldOp, x: Any, indices: Any, axis: Any) -> Any:
    """Merge the batch axes with the gathered axis, and add each row's offset to its indices."""
    if not (batch := node.attr("batch_dims")) or None in (x.shape.rank, indices.shape.rank):
        return None
    if (axis := constant(axis)) is None or axis % x.shape.rank != batch:
        return None
    shape = sizes(x)
    offsets = tf.range(math.prod(shape[:batch])) * shape[batch]
    offsets = tf.reshape(offsets, shape[:batch] + [1] * (indices.shape.rank - batch))
    return tf.gather(tf.reshape(x, [-1, *shape[batch + 1 :]]), tf.cast(indices, tf.int32) + offsets)


@rewrites("select_by_gather", *SELECTS)
def select(node: OldOp, condition: Any, a: Any, b: Any) -> Any:
    """Choose each element's position in a and b joined, and gather from there.

    The choice is made in integers, so it stays right if a converter writes it as a sum of products.
    """

    def positions(x: Any) -> Any:
        return tf.reshape(tf.range(tf.size(x)), tf.shape(x))

    if node.op.type == "Select" and condition.shape.rank != a.shape.rank:
        # Here a vector chooses whole rows, and is not broadcast from the last axis.
        return None
    chosen = tf.cast(condition, tf.int32)
    at = chosen * positions(a) + (1 - chosen) * (positions(b) + tf.size(a))
    return tf.gather(tf.concat([tf.reshape(a, [-1]), tf.reshape(b, [-1])], 0), at)


@rewrites("scatter_by_gather", "TensorScatterUpdate")
def scatter(node: OldOp, x: Any, indices: Any, updates: Any) -> Any:
    if None in (x.shape.rank, indices.shape.rank) or not (depth := indices.shape[-1]):
        return None
    shape = sizes(x)
    count, row = math.prod(shape[:depth]), shape[depth:]
    columns = tf.unstack(tf.reshape(tf.cast(indices, tf.int32), [-1, depth]), axis=1)
    places = sum(each * math.prod(shape[i + 1 : depth]) for i, each in enumerate(columns))
    own = tf.range(count)
    # For each row, the last update that goes there. Updates come after the old rows.
    hits = tf.cast(tf.equal(tf.expand_dims(own, 1), places), tf.int32)
    last = tf.reduce_max(hits * (count + tf.range(tf.size(places))), 1)
    rows = tf.concat([tf.reshape(each, [-1, *row]) for each in (x, updates)], 0)
    return tf.reshape(tf.gather(rows, tf.maximum(own, last)), shape)


@rewrites("scatter_by_sums", "ScatterNd")
def scatter_sums(node: OldOp, indices: Any, updates: Any, shape: Any) -> Any:
    if (known := constant(shape)) is None or not indices.shape[-1]:
        return None
    return _summed(indices, updates, known.tolist())


@rewrites("scatter_by_sums", "TensorScatterAdd")
def added_sums(node: OldOp, x: Any, indices: Any, updates: Any) -> Any:
    if x.shape.rank is None or not indices.shape[-1]:
        return None
    return x + _summed(indices, updates, sizes(x))


def _summed(indices: Any, updates: Any, shape: list[Any]) -> Any:
    """Return a tensor that has, in each row, the sum of the updates that go there."""
    depth = indices.shape[-1]
    strides = [math.prod(shape[axis + 1 : depth]) for axis in range(depth)]
    places = tf.reduce_sum(tf.reshape(tf.cast(indices, tf.int32), [-1, depth]) * strides, 1)
    hits = tf.equal(tf.range(math.prod(shape[:depth]))[:, None, None], places[:, None])
    rows = tf.reshape(updates, [-1, math.prod(shape[depth:])])
    return tf.reshape(tf.reduce_sum(tf.where(hits, rows, tf.zeros((), rows.dtype)), 1), shape)


@rewrites("no_shape_checks", "EnsureShape")
def unchecked(node: OldOp, x: Any) -> Any:
    return tf.identity(x)


@rewrites("stated_sizes", "Reshape")
def reshape_to_stated_sizes(node: OldOp, x: Any, shape: Any) -> Any:
    """Give a reshape the fixed sizes of its result as constants, and compute only the others."""
    if node.result.shape.rank is None:
        return None
    known = enumerate(node.result.shape)
    return tf.reshape(x, [shape[axis] if n is None else n for axis, n in known])


@rewrites("fill_by_shape", "OnesLike")
def ones(node: OldOp, x: Any) -> Any:
    return tf.fill(tf.shape(x), tf.ones((), x.dtype))


@rewrites("zeros_like_operand", "Mul")
def times_zero(node: OldOp, a: Any, b: Any) -> Any:
    """Write x * 0 as (x - x) + 0. Like the product, that is NaN where x is not finite."""
    for x, zero in ((a, b), (b, a)):
        if (value := constant(zero)) is not None and not np.any(value):
            return (x + -x) + zero
    return None


@rewrites("embedded_constants", "Placeholder", "Const")
def captured(node: OldOp, *given: Any) -> Any:
    if not given or node.result.dtype == tf.resource or not hasattr(given[0], "numpy"):
        return None
    return tf.constant(given[0].numpy())


@rewrites("frozen_weights", "ReadVariableOp", "ResourceGather")
def frozen(node: OldOp, variable: Any, *indices: Any) -> Any:
    if reads_state(node.op) or not isinstance(variable, tf.Variable):
        return None
    with tf.init_scope():
        value = variable.numpy()
    weights = tf.constant(value)
    return tf.gather(weights, *indices, batch_dims=node.attr("batch_dims")) if indices else weights
