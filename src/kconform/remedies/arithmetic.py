"""Remedies for integers, booleans, reductions and narrow dtypes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.remedies import FLOAT32
from kconform.remedies.constants import constant
from kconform.remedies.replay import OldOp, copy
from kconform.remedies.rules import ones_where, rewrites, size, widened
from kconform.remedies.trace import SELECTS, source


@rewrites("powers_by_products", "Pow")
def integer_power(node: OldOp, x: Any, exponent: Any) -> Any:
    """Compute a fixed power by repeated squaring, with one more product for each set bit."""
    fixed = constant(exponent)
    if not x.dtype.is_integer or fixed is None or fixed.ndim or fixed < 1:
        return None
    power = x
    for bit in f"{int(fixed):b}"[1:]:
        power = power * power * x if bit == "1" else power * power
    return power


@rewrites("bias_by_addition", "BiasAdd")
def bias_add(node: OldOp, x: Any, bias: Any) -> Any:
    return x + bias if node.op.get_attr("data_format") == b"NHWC" else None


@rewrites("axis_from_start", "Cumsum")
def cumsum(node: OldOp, x: Any, axis: Any) -> Any:
    if (number := constant(axis)) is None or x.shape.rank is None:
        return None
    return node.again(x, tf.constant(int(number) % x.shape.rank, axis.dtype))


@rewrites("axis_from_start", "GatherV2")
def gather_axis(node: OldOp, x: Any, indices: Any, axis: Any) -> Any:
    if (number := constant(axis)) is None or number >= 0 or x.shape.rank is None:
        return None
    return node.again(x, indices, tf.constant(int(number) + x.shape.rank, axis.dtype))


def _sum_by_cumsum(x: Any, axis: int) -> Any:
    """Sum over an axis by taking the last element of a cumulative sum.

    A zero is put in front, so that an empty axis has a last element too.
    """
    padded = tf.pad(x, [[int(each == axis), 0] for each in range(x.shape.rank)])
    return tf.gather(tf.cumsum(padded, axis), [size(x, axis)], axis=axis)


def _extreme_by_halves(reduce: Any, losing: int, x: Any, axis: int) -> Any:
    """Return the integer maximum or minimum over an axis, found 16 bits at a time.

    A runtime that reduces in floats holds 16 bits exactly. The high halves are reduced first, then
    the low halves of the winners. The other elements take the value `losing`, which cannot win.
    """
    high = x // 2**16
    best = reduce(high, axis, keepdims=True)
    wins = ones_where(tf.equal(high, best), x)
    return best * 2**16 + reduce(wins * (x - best * 2**16) + (1 - wins) * losing, axis, True)


_OVER_DYNAMIC: dict[str, Callable[[Any, int], Any]] = {
    "Sum": _sum_by_cumsum,
    "Max": partial(_extreme_by_halves, tf.reduce_max, -(2**20)),
    "Min": partial(_extreme_by_halves, tf.reduce_min, 2**20),
}
_PAIRWISE = {"Sum": tf.add, "Prod": tf.multiply, "Max": tf.maximum, "Min": tf.minimum}


@rewrites("reduce_in_pairs", *_PAIRWISE)
def reduction(node: OldOp, x: Any, axes: Any) -> Any:
    if (listed := constant(axes)) is None or x.shape.rank is None:
        return None
    listed = sorted({int(axis) % x.shape.rank for axis in np.ravel(listed)})
    dynamic = any(x.shape[axis] is None for axis in listed)
    if dynamic and not (x.dtype in (tf.int32, tf.int64) and node.op.type in _OVER_DYNAMIC):
        return None
    if not listed or any(x.shape[axis] == 0 for axis in listed):
        return None
    for axis in listed:
        if x.shape[axis] is None:
            x = _OVER_DYNAMIC[node.op.type](x, axis)
        while (length := x.shape[axis]) > 1:
            sizes = [length // 2, length // 2]
            if length % 2:
                sizes.append(1)
            halves = tf.split(x, sizes, axis)
            x = tf.concat([_PAIRWISE[node.op.type](*halves[:2]), *halves[2:]], axis)
    return x if node.attr("keep_dims") else tf.squeeze(x, listed)


@rewrites("int8_in_floats", "MatMul", "BatchMatMulV3", everywhere=True)
def int8_matmul(node: OldOp, a: Any, b: Any) -> Any:
    """Compute an int8 matrix product in float32, which holds a sum of 1,024 products exactly."""
    if not a.dtype == b.dtype == tf.int8 or node.result.dtype != tf.int32:
        return None
    flags = ("transpose_a", "transpose_b") if node.op.type == "MatMul" else ("adj_x", "adj_y")
    return tf.cast(tf.matmul(_levels(a), _levels(b), *map(node.attr, flags)), tf.int32)


@rewrites("int8_in_floats", "Cast")
def int8_table(node: OldOp, x: Any) -> Any:
    to_floats = x.dtype == tf.int8 and node.result.dtype.is_floating
    return tf.cast(_levels(x), node.result.dtype) if to_floats else None


def _levels(x: Any) -> Any:
    """Return an int8 tensor's values as floats.

    If Keras made the tensor by rounding, clipping and casting floats, those floats are used.
    """
    op = source(x).op
    if op.type in ("Reshape", "Transpose", "GatherV2"):
        return copy(op, [_levels(op.inputs[0]), *op.inputs[1:]], {tf.int8: tf.float32})[0]
    kinds: list[str] = []
    before = op
    while len(kinds) < 4 and before.inputs:
        kinds.append(before.type)
        before = source(before.inputs[0]).op
    rounded = kinds == ["Cast", "Maximum", "Minimum", "Round"]
    return tf.cast(op.inputs[0] if rounded else x, tf.float32)


@rewrites(
    "compare_by_difference", "Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual"
)
def integer_test(node: OldOp, a: Any, b: Any) -> Any:
    """Compare integers by testing whether a difference is zero.

    `a < b` becomes `max(a, b) - a != 0`, which is right even where the difference wraps around.
    """
    if a.dtype not in (tf.int32, tf.int64):
        return None
    kind = node.op.type
    if kind in ("Greater", "LessEqual"):
        a, b = b, a
    other = b if kind in ("Equal", "NotEqual") else tf.maximum(a, b)
    differs = tf.cast(other - a, tf.bool)
    return differs if kind in ("Less", "Greater", "NotEqual") else ~differs


@rewrites("mean_by_sum", "Mean")
def mean(node: OldOp, x: Any, axes: Any) -> Any:
    if (listed := constant(axes)) is None or x.dtype != tf.float32 or x.shape.rank is None:
        return None
    count = math.prod(size(x, axis) for axis in set(np.ravel(listed) % x.shape.rank))
    return tf.reduce_sum(x, axes, node.attr("keep_dims")) / tf.cast(count, x.dtype)


@rewrites("compare_by_sign", "Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual")
def comparison_of_floats(node: OldOp, a: Any, b: Any) -> Any:
    """Compare the sign of the difference with zero, so that the op reads only -1, 0 and 1."""
    return node.again(tf.sign(a - b), tf.zeros((), a.dtype)) if a.dtype == tf.float32 else None


@rewrites("less_by_negation", "Less", "Greater")
def less_by_negation(node: OldOp, a: Any, b: Any) -> Any:
    if not a.dtype.is_integer:
        return None
    return ~(a >= b) if node.op.type == "Less" else ~(a <= b)


@rewrites("own_operand", "Max", "Min", "AvgPool", "MaxPool", "Maximum", "Minimum", *SELECTS)
def on_own_copies(node: OldOp, *operands: Any) -> Any:
    """Scale the float operands down and the result up, so that the op reads tensors of its own.

    An int8 quantizer forces the op's range on its operand, and other ops would read that clipped.
    """
    if not node.result.dtype.is_floating:
        return None
    # Neighbouring ops get different powers of two, since equal copies would be merged.
    factor = 2 ** (1 + node.replay.rewritten % 4)
    scaled = (x * (1 / factor) if x.dtype.is_floating else x for x in operands)
    return node.again(*scaled)[0] * factor


@rewrites("matmul_by_products", "MatMul", "BatchMatMulV2", "BatchMatMulV3")
def matmul(node: OldOp, a: Any, b: Any) -> Any:
    if not a.dtype == b.dtype == node.result.dtype or not a.dtype.is_integer:
        return None
    flags = ("transpose_a", "transpose_b") if node.op.type == "MatMul" else ("adj_x", "adj_y")
    a = tf.linalg.matrix_transpose(a) if node.attr(flags[0]) else a
    b = tf.linalg.matrix_transpose(b) if node.attr(flags[1]) else b
    return tf.reduce_sum(tf.expand_dims(a, -1) * tf.expand_dims(b, -3), -2)


@rewrites("top_k_by_halves", "TopKV2")
def top_k(node: OldOp, x: Any, k: Any) -> Any:
    """Sort by one part of the bits after another. Equal elements keep their order."""
    if x.dtype not in (tf.int32, tf.float64) or x.shape.rank is None:
        return None
    take = partial(tf.gather, batch_dims=x.shape.rank - 1)
    lowest, *higher = _parts_within_float32(x)
    indices = tf.math.top_k(lowest, size(x, -1)).indices
    for part in higher:
        count = k if part is higher[-1] else size(x, -1)
        indices = take(indices, tf.math.top_k(take(part, indices), count).indices)
    return [take(x, indices), tf.cast(indices, node.op.outputs[1].dtype)]


def _parts_within_float32(x: Any) -> list[Any]:
    """Split an int32 or a float64 into parts that a float32 holds exactly, the lowest first."""
    if x.dtype == tf.int32:
        low = x % 2**16
        return [low, (x - low) // 2**16]
    parts = [tf.cast(x, tf.float32)]
    for _ in range(2):
        rounded = tf.cast(parts[0], x.dtype)
        # An infinity less itself would be NaN.
        x = tf.where(x == rounded, tf.zeros_like(x), x - rounded)
        parts.insert(0, tf.cast(x, tf.float32))
    return parts


@rewrites("cumprod_by_steps", "Cumprod")
def cumprod(node: OldOp, x: Any, axis: Any) -> Any:
    if (axis := constant(axis)) is None or x.shape.rank is None or not x.shape[int(axis)]:
        return None
    step = -1 if node.attr("reverse") else 1
    rows = tf.split(x, x.shape[int(axis)], int(axis))[::step]
    if node.attr("exclusive"):
        rows = [tf.ones_like(rows[0]), *rows[:-1]]
    return tf.concat(list(itertools.accumulate(rows, tf.multiply))[::step], int(axis))


def _is_class(ids: Any, count: Any) -> Any:
    """Return a boolean one-hot tensor, with the `count` classes on a new last axis."""
    known = constant(count)
    classes = tf.range(count) if known is None else tf.constant(np.arange(known))
    return tf.equal(tf.expand_dims(ids, -1), tf.cast(classes, ids.dtype))


@rewrites("count_by_comparison", "OneHot")
def one_hot(node: OldOp, ids: Any, count: Any, on: Any, off: Any) -> Any:
    hot = _is_class(ids, count)
    if hot.shape.rank is None:
        return None
    order = list(range(hot.shape.rank - 1))
    order.insert(node.attr("axis") % hot.shape.rank, len(order))
    return tf.where(hot if order == sorted(order) else tf.transpose(hot, order), on, off)


@rewrites("clamped_classes", "OneHot")
def one_hot_of_clamped(node: OldOp, ids: Any, count: Any, *values: Any) -> Any:
    """Move each class that is out of range to just outside it, where 32 bits can hold it."""
    if ids.dtype != tf.int64:
        return None
    return node.again(tf.clip_by_value(ids, -1, tf.cast(count, ids.dtype)), count, *values)


@rewrites("count_by_comparison", "DenseBincount")
def bincount(node: OldOp, ids: Any, count: Any, weights: Any) -> Any:
    if weights.shape.num_elements() != 0:
        return None
    counts = tf.reduce_sum(tf.cast(_is_class(ids, count), tf.int32), -2)
    return tf.cast(tf.minimum(counts, 1) if node.attr("binary_output") else counts, weights.dtype)


@rewrites("count_by_comparison", "Bucketize")
def bucketize(node: OldOp, x: Any) -> Any:
    """Count the boundaries above each value, so that NaN falls into the last bucket."""
    boundaries = np.array(node.attr("boundaries"), "float32")
    if not x.dtype.is_floating:
        x = tf.cast(x, tf.float32)
    above = tf.expand_dims(x, -1) < tf.constant(boundaries.astype(x.dtype.as_numpy_dtype))
    return len(boundaries) - tf.reduce_sum(tf.cast(above, tf.int32), -1)


@rewrites("count_by_comparison", "LowerBound", "UpperBound")
def search(node: OldOp, ordered: Any, x: Any) -> Any:
    ordered, x = tf.expand_dims(ordered, 1), tf.expand_dims(x, 2)
    before = ordered < x if node.op.type == "LowerBound" else ~(x < ordered)
    return tf.cast(tf.reduce_sum(tf.cast(before, tf.int32), 2), node.result.dtype)


@rewrites("shifts_by_arithmetic", "Invert")
def invert(node: OldOp, x: Any) -> Any:
    return tf.constant(x.dtype.max if x.dtype.is_unsigned else -1, x.dtype) - x


@rewrites("shifts_by_arithmetic", "LeftShift", "RightShift")
def shift(node: OldOp, x: Any, by: Any) -> Any:
    """Multiply or floor-divide by a power of two, with the distance clamped as TensorFlow does.

    It takes two steps, since the power for the longest shift does not fit into a signed dtype.
    """
    bits = x.dtype.size * 8
    by = tf.cast(_clamped(by), tf.int32)
    powers = tf.constant(2 ** np.arange(bits // 2 + 1), tf.int64 if bits > 32 else tf.int32)
    half = by // 2
    for step in (half, by - half):
        factor = tf.cast(tf.gather(powers, step), x.dtype)
        x = x * factor if node.op.type == "LeftShift" else x // factor
    return x


@rewrites("clamped_shift", "LeftShift", "RightShift")
def clamped_shift(node: OldOp, x: Any, by: Any) -> Any:
    """Clamp the distance as TensorFlow does. Other runtimes leave the rest undefined."""
    return node.again(x, tf.cast(_clamped(by), by.dtype))


def _clamped(distance: Any) -> Any:
    """Limit a shift's distance to its dtype's bits. Runtimes lack a minimum of narrow integers."""
    size = distance.dtype.size
    wide = tf.cast(distance, tf.int32) if size < 4 else distance
    return tf.clip_by_value(wide, 0, size * 8 - 1)


@rewrites("bools_by_logic", "Cast")
def cast_to_bool(node: OldOp, x: Any) -> Any:
    if node.result.dtype != tf.bool:
        return None
    return x if x.dtype == tf.bool else tf.not_equal(x, tf.constant(0, x.dtype))


@rewrites("bools_by_logic", "Equal", "NotEqual")
def equal_bools(node: OldOp, a: Any, b: Any) -> Any:
    if a.dtype != tf.bool:
        return None
    differ = (a | b) & ~(a & b)
    return ~differ if node.op.type == "Equal" else differ


@rewrites("bools_by_logic", "SelectV2")
def select_bools(node: OldOp, condition: Any, a: Any, b: Any) -> Any:
    return (condition & a) | (~condition & b) if a.dtype == tf.bool else None


_WRAPPING = ("AddV2", "Add", "Sub", "Mul")
_IN_RANGE = ("FloorDiv", "FloorMod", "Maximum", "Minimum", "Max", "Min", "SelectV2", "Pad", "PadV2")
_COMPARING = ("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual")


@rewrites("integers_in_int32", *_WRAPPING, *_IN_RANGE, *_COMPARING)
def in_int32(node: OldOp, *operands: Any) -> Any:
    if not any(each.dtype == tf.uint8 for each in operands):
        return None
    wide = [tf.cast(each, tf.int32) if each.dtype == tf.uint8 else each for each in operands]
    (result,) = node.again(*wide, dtypes={tf.uint8: tf.int32})
    return tf.cast(result % 256 if node.op.type in _WRAPPING else result, node.result.dtype)


@rewrites(FLOAT32, "*", everywhere=True)
def in_float32(node: OldOp, *operands: Any) -> Any:
    return widened(node, operands, tf.float16, tf.float32)
