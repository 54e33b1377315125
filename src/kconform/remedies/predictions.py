"""Predictions: rewrites that make TensorFlow commit a toolchain's known fault.

A finding counts as that fault only if the toolchain gives the same values as the rewritten trace.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.remedies.movement import indices_of, mirror_pad, sliced
from kconform.remedies.replay import OldOp
from kconform.remedies.rules import ones_where, rewrites, widened
from kconform.remedies.trace import bodies

#: The positions of a slice's two bounds.
_START, _STOP = 0, 1


@rewrites("rounds_towards_zero", "FloorDiv", "FloorMod")
def truncated(node: OldOp, a: Any, b: Any) -> Any:
    return tf.truncatediv(a, b) if node.op.type == "FloorDiv" else tf.truncatemod(a, b)


@rewrites("rounds_to_nearest", "FloorDiv")
def rounded(node: OldOp, a: Any, b: Any) -> Any:
    return tf.cast(tf.round(tf.cast(a, tf.float64) / tf.cast(b, tf.float64)), a.dtype)


@rewrites("negative_class_from_end", "OneHot")
def one_hot(node: OldOp, ids: Any, count: Any, *values: Any) -> Any:
    return node.again(ids + tf.cast(count, ids.dtype) * ones_where(ids < 0, ids), count, *values)


def _is_about_nan(test: Any, branches: Any) -> bool:
    if test.type in ("IsNan", "IsInf"):
        return True
    if test.type == "NotEqual" and test.inputs[0] is test.inputs[1]:
        return True
    values = map(tf.get_static_value, branches)
    return any(value is not None and not np.isfinite(value).all() for value in values)


@rewrites("select_by_products", "SelectV2")
def select(node: OldOp, condition: Any, a: Any, b: Any) -> Any:
    """Give NaN where the branch not taken is not finite, as tf2onnx's sum of products does.

    tf2onnx keeps a true selection if it sees NaN or infinity in the op, except in float16.
    """
    if a.dtype != tf.float16 and _is_about_nan(condition.op, (a, b)):
        return None
    chosen, other = tf.where(condition, a, b), tf.where(condition, b, a)
    return tf.where(tf.math.is_finite(other), chosen, tf.constant(math.nan, a.dtype))


@rewrites("adds_epsilon", "Reciprocal", "Rsqrt")
def with_epsilon(node: OldOp, x: Any) -> Any:
    return node.again(x + {"Reciprocal": 1e-4, "Rsqrt": 1e-12}[node.op.type])


@rewrites("adds_epsilon", "RealDiv")
def over_epsilon(node: OldOp, a: Any, b: Any) -> Any:
    return a / (b + 1e-4)


@rewrites("adds_epsilon", "Log")
def log(node: OldOp, x: Any) -> Any:
    """Give log(0) the value of log(epsilon), where epsilon is float32's smallest subnormal.

    The epsilon cannot simply be added, since TensorFlow would flush it to zero.
    """
    return tf.where(tf.equal(x, 0), tf.constant(math.log(2.0**-149), x.dtype), tf.math.log(x))


@rewrites("plain_division", "DivNoNan")
def division(node: OldOp, a: Any, b: Any) -> Any:
    return a / b


@rewrites("finite_if_addition_shows", "IsFinite")
def is_finite(node: OldOp, x: Any) -> Any:
    return tf.not_equal(x, x + float(np.finfo("float16").max))


@rewrites("never_infinite", "IsInf")
def is_inf(node: OldOp, x: Any) -> Any:
    return tf.zeros_like(x, tf.bool)


@rewrites("clamps_infinity", "*")
def clamped(node: OldOp, *operands: Any) -> Any:
    (x,) = node.again(*operands)
    return tf.where(tf.math.is_inf(x), tf.sign(x) * x.dtype.max, x)


@rewrites("wraps_to_int32", "*")
def wrapped(node: OldOp, *operands: Any) -> Any:
    if bodies(node.op):
        return None
    results = operands if node.is_input else node.again(*operands)
    if node.op.type == "Const" and node.result.dtype == tf.int64:
        # coremltools clips a constant as it narrows it.
        return tf.clip_by_value(results[0], tf.int32.min, tf.int32.max)
    return [tf.cast(tf.cast(x, tf.int32), x.dtype) if x.dtype == tf.int64 else x for x in results]


@rewrites("uint8_never_wraps", "*", everywhere=True)
def in_int32(node: OldOp, *operands: Any) -> Any:
    return widened(node, operands, tf.uint8, tf.int32)


rewrites("symmetric_reflects", "MirrorPad")(partial(mirror_pad, mode="reflect"))


@rewrites("resizes_bilinearly", "ResizeNearestNeighbor")
def bilinear(node: OldOp, x: Any, size: Any) -> Any:
    attrs = {name: node.attr(name) for name in ("align_corners", "half_pixel_centers")}
    return tf.cast(tf.raw_ops.ResizeBilinear(images=x, size=size, **attrs), x.dtype)


@rewrites("bias_on_last_axis", "BiasAdd")
def bias(node: OldOp, x: Any, values: Any) -> Any:
    return x + values


@rewrites("forgets_state", "AssignVariableOp")
def forgotten(node: OldOp, variable: Any, value: Any) -> Any:
    return []


def _slicing(name: str, fault: Callable[[slice, Any], slice]) -> None:
    """Register a prediction in which `fault` changes each slice, given the length of its axis."""

    def indices(part: slice, length: Any) -> Any:
        return indices_of(fault(part, length), length)

    rewrites(name, "StridedSlice")(partial(sliced, indices=indices))


def _clamped(which: int, part: slice, length: Any) -> slice:
    """Move a reversed slice's start or stop, as `which` says, up to the first element.

    coremltools does so only if the bounds, the step and the length are all fixed.
    """
    bounds = [part.start, part.stop]
    step = 1 if part.step is None else part.step
    if any(map(tf.is_tensor, (*bounds, step, length))) or bounds[which] is None or step > 0:
        return part
    # coremltools sizes a short range of negative bounds without looking at the axis.
    negative = all(n is not None and n < 0 for n in bounds)
    short = negative and len(range(bounds[0], bounds[1], step)) <= 1
    if which == _STOP and (short or length == 1):
        return part
    bounds[which] = max(bounds[which], -length)
    return slice(bounds[0], bounds[1], step)


_slicing("reversed_start_clamped", partial(_clamped, _START))
_slicing("reversed_stop_clamped", partial(_clamped, _STOP))
_slicing(
    "stop_zero_is_end",
    lambda part, n: slice(part.start, None if part.stop == 0 else part.stop, part.step),
)


def _fitted(x: Any, dtype: Any) -> Any:
    """Cast to an integer dtype, saturating at the ends of its range."""
    return tf.cast(tf.clip_by_value(tf.cast(x, tf.float64), dtype.min, dtype.max), dtype)


@rewrites("saturates", "Cast")
def cast(node: OldOp, x: Any) -> Any:
    return _fitted(x, node.result.dtype)


@rewrites("saturates", "Prod")
def product(node: OldOp, x: Any, axes: Any) -> Any:
    return _fitted(tf.reduce_prod(tf.cast(x, tf.float64), axes, node.attr("keep_dims")), x.dtype)


@rewrites("float64_in_float32", "*", everywhere=True)
def narrowed(node: OldOp, *operands: Any) -> Any:
    return widened(node, operands, tf.float64, tf.float32)


@rewrites("in_float32", "Log")
def narrow_log(node: OldOp, x: Any) -> Any:
    return tf.cast(tf.math.log(tf.cast(x, tf.float32)), x.dtype)


@rewrites("in_float32", "TopKV2")
def top_k(node: OldOp, x: Any, k: Any) -> Any:
    values, indices = tf.math.top_k(tf.cast(x, tf.float32), k)
    return [tf.cast(values, x.dtype), indices]
