"""Remedies for floor division and remainders."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from kconform.remedies.barriers import copied
from kconform.remedies.constants import constant
from kconform.remedies.replay import OldOp
from kconform.remedies.rules import ones_where, rewrites

#: On integers, these round their quotient towards zero.
_TRUNCATING = ("Div", "Mod", "TruncateDiv", "TruncateMod")


@rewrites("corrected_floor_division", "FloorDiv", "FloorMod")
def floor_division(node: OldOp, a: Any, b: Any) -> Any:
    """Divide towards zero, then subtract one where the remainder has the wrong sign."""
    if not a.dtype.is_integer:
        return None
    quotient = tf.raw_ops.Div(x=a, y=b)
    if (fixed := constant(a)) is not None and (fixed == 1).all():
        # onnxruntime would rewrite (1 / b) * b as b / b.
        quotient = copied(quotient, 2)
    rest = a - quotient * b
    under = ones_where(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), a)
    return quotient - under if node.op.type == "FloorDiv" else rest + under * b


@rewrites("exact_remainder", "FloorMod")
def exact_remainder(node: OldOp, a: Any, b: Any) -> Any:
    """Divide in float64 and in steps, each with a quotient so small that nothing is rounded."""
    if a.dtype not in (tf.float16, tf.float32):
        return None
    rest, divisor = (tf.cast(tf.abs(each), tf.float64) for each in (a, b))
    for bits in (48, 24, 0):
        rest %= divisor * 2.0**bits
    signed = tf.sign(a) * tf.cast(rest, a.dtype)
    return tf.where(tf.sign(signed) * tf.sign(b) < 0, signed + b, signed)


@rewrites("repeated_remainder", "FloorMod")
def repeated_remainder(node: OldOp, a: Any, b: Any) -> Any:
    """Divide a remainder once more where it is not between zero and the divisor.

    It can lie outside by a rounding error of the dividend. This is for formats that lack float64.
    """
    if not a.dtype.is_floating:
        return None
    rest = a % b
    outside = (rest < tf.minimum(b, 0)) | (rest > tf.maximum(b, 0))
    return tf.where(outside, rest % b, rest)


@rewrites("refined_division", "FloorDiv", "FloorMod", *_TRUNCATING)
def refined_division(node: OldOp, a: Any, b: Any) -> Any:
    """Divide, divide the remainder too, and then correct the quotient by one if need be.

    A runtime that divides integers in floats is off by up to 2**7. The quotient of the remainder is
    small, and so is off by at most one.
    """
    if a.dtype not in (tf.int32, tf.int64):
        return None

    def opposes(x: Any) -> Any:
        return ((x < 0) & (b > 0)) | ((x > 0) & (b < 0))

    quotient = a // b
    quotient += (a - quotient * b) // b
    rest = a - quotient * b
    too_high = ones_where(opposes(rest), a)
    # Where the quotient is too high, this difference can wrap around.
    too_low = ones_where(opposes(b - rest) | tf.equal(b - rest, 0), a) * (1 - too_high)
    quotient += too_low - too_high
    if node.op.type in _TRUNCATING:
        quotient += ones_where((quotient < 0) & tf.not_equal(a - quotient * b, 0), a)
    return quotient if node.op.type.endswith("Div") else a - quotient * b


@rewrites("whole_quotients", "FloorDiv")
def whole_quotient(node: OldOp, a: Any, b: Any) -> Any:
    """Add one to a floor division of floats wherever that gives the exact quotient.

    A runtime that multiplies by the divisor's reciprocal can fall just short of a whole number.
    """
    if not a.dtype.is_floating:
        return None
    quotient = a // b
    return quotient + ones_where(tf.equal((quotient + 1) * b, a), a)


@rewrites("remainder_by_floor", "TruncateMod", "Mod")
def truncating_remainder(node: OldOp, a: Any, b: Any) -> Any:
    if not a.dtype.is_floating:
        return None
    return tf.math.floormod(tf.abs(a), tf.abs(b)) * (1 - 2 * ones_where(a < 0, a))
