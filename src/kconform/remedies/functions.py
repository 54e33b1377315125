"""Remedies for functions of floats. Each keeps the function's accuracy, NaN and infinities."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.remedies.constants import constant
from kconform.remedies.replay import OldOp
from kconform.remedies.rules import ones_where, rewrites
from kconform.remedies.trace import source


def _negative(x: Any) -> Any:
    """Return where the sign bit is set, which includes -0. It is false for NaN.

    The numerator is 2 because converters turn 1 / x into a reciprocal op.
    """
    return (x < 0) | (2 / x < 0)


def _with_sign(of: Any, magnitude: Any) -> Any:
    return magnitude * (1 - 2 * ones_where(_negative(of), magnitude))


def _reads_bits(tensor: Any, depth: int = 4) -> bool:
    deeper = (_reads_bits(each, depth - 1) for each in tensor.op.inputs)
    return tensor.op.type == "Bitcast" or (depth > 0 and any(deeper))


def _lowers_negative_zero(node: OldOp, tiny: Any, x: Any) -> bool:
    """Return whether the op is the `where` that Keras puts before argmax and argmin.

    That is `where(x == 0 and signbit(x), -tiny, x)`, which ranks -0 below 0.
    """
    test, value = node.op.inputs[0], constant(tiny)
    if test.op.type != "LogicalAnd" or not _reads_bits(test) or not x.dtype.is_floating:
        return False
    return value is not None and bool(np.all(value == -np.finfo(value.dtype).tiny))


@rewrites("argmax_without_bitcast", "SelectV2", everywhere=True)
def negative_zero(node: OldOp, condition: Any, tiny: Any, x: Any) -> Any:
    """Replace `where(x == 0 and signbit(x), -tiny, x)` by arithmetic that needs no bitcast."""
    if not _lowers_negative_zero(node, tiny, x):
        return None
    return x + tiny * ones_where(tf.equal(x, 0) & (2 / x < 0), x)


@rewrites("plain_argmax", "SelectV2", everywhere=True)
def one_zero(node: OldOp, condition: Any, tiny: Any, x: Any) -> Any:
    """Replace `where(x == 0 and signbit(x), -tiny, x)` by `x`."""
    return x if _lowers_negative_zero(node, tiny, x) else None


@rewrites("erfc_by_erf", "Erfc")
def erfc(node: OldOp, x: Any) -> Any:
    """In float16 the subtraction would cancel most digits, so it is done in float32."""
    wide = tf.cast(x, tf.float32) if x.dtype == tf.float16 else x
    return tf.cast(1 - tf.math.erf(wide), x.dtype)


@rewrites("mild_mask", "Softmax")
def masked_softmax(node: OldOp, logits: Any) -> Any:
    """Fill a softmax's masked logits with a value just below the others, and not with -2e38.

    A quantizer's scale must cover the filler too, and -2e38 leaves no precision for the logits.
    """
    choice = source(logits).op
    if choice.type != "SelectV2" or (filler := constant(choice.inputs[2])) is None:
        return None
    if not np.all(filler <= -1e4):
        return None
    mask, x = choice.inputs[:2]
    # The minimum reads a scaled copy, since a quantizer may narrow the range of its operand.
    return tf.nn.softmax(tf.where(mask, x, tf.reduce_min(x * 0.5, -1, True) * 2 - 20))


@rewrites("relu_by_maximum", "Relu", "Relu6")
def relu(node: OldOp, x: Any) -> Any:
    floored = tf.maximum(x, 0)
    return floored if node.op.type == "Relu" else tf.minimum(floored, 6)


@rewrites("squares_by_product", "Square", "SquaredDifference")
def square(node: OldOp, x: Any, other: Any = None) -> Any:
    """Write a square as 2x * 0.5x, since TensorFlow's optimizer turns x * x back into a square."""
    if other is not None:
        x = x - other
    return x * 2 * (x * 0.5) if x.dtype.is_floating else None


@rewrites("float_tests_by_comparison", "IsNan", "IsInf", "IsFinite")
def float_test(node: OldOp, x: Any) -> Any:
    if node.op.type == "IsNan":
        return ~(tf.less(x, 1) | tf.less(tf.zeros([], x.dtype), x))
    # Only an infinity is not above its half. The largest float would not survive a quantizer.
    one, size = tf.ones([], x.dtype), tf.abs(x)
    above_its_half = tf.less(size * 0.5, size)
    if node.op.type == "IsInf":
        return tf.less(one, size) & ~above_its_half
    return tf.less(size, one) | above_its_half


@rewrites("greater_as_less", "Greater", "GreaterEqual")
def greater(node: OldOp, a: Any, b: Any) -> Any:
    return tf.less(b, a) if node.op.type == "Greater" else tf.less_equal(b, a)


@rewrites("circular_functions", "Tan")
def tan(node: OldOp, x: Any) -> Any:
    """Write tan(x) as sin(x) / cos(x), and near a pole as 2 sin(x)**2 / sin(2x).

    Near a pole, a runtime's cosine loses digits that its sine of the double angle keeps.
    """
    sine, cosine = tf.sin(x), tf.cos(x)
    near = tf.abs(cosine) < 0.5
    return tf.where(near, 2 * sine * sine, sine) / tf.where(near, tf.sin(2 * x), cosine)


@rewrites("circular_functions", "Atan")
def atan(node: OldOp, x: Any) -> Any:
    return tf.atan2(x, tf.ones_like(x))


@rewrites("circular_functions", "Asin", "Acos")
def asin_or_acos(node: OldOp, x: Any) -> Any:
    other = tf.sqrt((1 - x) * (1 + x))
    return tf.atan2(x, other) if node.op.type == "Asin" else tf.atan2(other, x)


def _cosh(x: Any) -> Any:
    # exp(x) alone overflows before cosh does.
    root = tf.exp(tf.abs(x) * 0.5)
    return (0.5 * root) * root + 0.5 * tf.exp(-tf.abs(x))


@rewrites("hyperbolic_functions", "Cosh", "Sinh")
def cosh_or_sinh(node: OldOp, x: Any) -> Any:
    return _cosh(x) if node.op.type == "Cosh" else tf.tanh(x) * _cosh(x)


def _log1p(x: Any) -> Any:
    """Return log(1 + x). Near 0 it uses a series in x / (2 + x), as 1 + x rounds most of x away."""
    near = tf.clip_by_value(x, -0.25, 0.25)
    ratio = near / (2 + near)
    terms: Any = 0.0
    for odd in range(21 if x.dtype == tf.float64 else 9, 1, -2):
        terms = (terms + 1 / odd) * tf.square(ratio)
    # The maximum changes no result. It keeps log(1 + exp(x)) from being fused into a softplus.
    far = tf.math.log(1 + tf.maximum(x, -2))
    return tf.where(tf.abs(x) < 0.25, near * (2 / (2 + near)) * (1 + terms), far)


@rewrites("log1p_by_log", "Log1p")
def log1p(node: OldOp, x: Any) -> Any:
    return _log1p(x)


@rewrites("hyperbolic_functions", "Atanh")
def atanh(node: OldOp, x: Any) -> Any:
    return 0.5 * (_log1p(x) - _log1p(-x))


@rewrites("hyperbolic_functions", "Asinh")
def asinh(node: OldOp, x: Any) -> Any:
    """Take log(|x|) out of the formula where |x| > 1, so that no square overflows even in fp16."""
    small, large = tf.minimum(tf.abs(x), 1), tf.maximum(tf.abs(x), 1)
    inverse_square = tf.square(1 / large)
    root = tf.sqrt(inverse_square + tf.square(small))
    root_less_one = ((inverse_square - 1) + tf.square(small)) / (root + 1)
    return tf.sign(x) * (tf.math.log(large) + _log1p(small + root_less_one))


@rewrites("hyperbolic_functions", "Acosh")
def acosh(node: OldOp, x: Any) -> Any:
    """Write it as log(x) + log(1 + sqrt((1 - 1 / x) * (1 + 1 / x))), where nothing overflows."""
    # Near 1, the difference x - 1 is exact and 1 - 1 / x is not.
    near = tf.minimum(x, 2)
    one_less_inverse = (near - 1) / near + (1 / near - 1 / x)
    return tf.math.log(x) + _log1p(tf.sqrt(one_less_inverse * (1 + 1 / x)))


@rewrites("expm1_by_tanh", "Expm1")
def expm1(node: OldOp, x: Any) -> Any:
    return tf.tanh(0.5 * x) * (tf.exp(x) + 1)


@rewrites("sigmoid_by_exp", "Sigmoid")
def sigmoid(node: OldOp, x: Any) -> Any:
    """Write it so that exp cannot overflow, and no converter fuses it back into a sigmoid."""
    return tf.exp(tf.minimum(x, 0)) / (1 + tf.exp(-tf.abs(x)))


@rewrites("stable_softplus", "Softplus")
def softplus(node: OldOp, x: Any) -> Any:
    return tf.maximum(x, 0) + _log1p(tf.exp(-tf.abs(x)))


@rewrites("stable_softplus", "Log1p")
def log1p_of_exp(node: OldOp, x: Any) -> Any:
    """Write out log1p too, or a converter would fuse log1p(exp(x)) into its own softplus."""
    return _log1p(x)


@rewrites("log_softmax_by_hand", "LogSoftmax")
def log_softmax(node: OldOp, x: Any) -> Any:
    shifted = x - tf.reduce_max(x, -1, keepdims=True)
    return shifted - tf.math.log(tf.reduce_sum(tf.exp(shifted), -1, keepdims=True))


@rewrites("reciprocal_by_division", "Reciprocal", "Inv")
def reciprocal(node: OldOp, x: Any) -> Any:
    return -(-1 / x) if x.dtype.is_floating else None


@rewrites("reciprocal_by_division", "RealDiv")
def negated_twice(node: OldOp, a: Any, b: Any) -> Any:
    """Keep an optimizer from turning 1 / x into a reciprocal."""
    return -(-a / b)


@rewrites("roots_by_power", "Sqrt", "Rsqrt")
def root(node: OldOp, x: Any) -> Any:
    """Write a square root or its reciprocal as a fourth root, squared.

    Converters turn a power of one half back into a root.
    """
    result = tf.square(tf.pow(x, 0.25 if node.op.type == "Sqrt" else -0.25))
    # A power of minus infinity is a number, and rsqrt(-0) is negative.
    return tf.where(x < 0, tf.constant(math.nan, x.dtype), _with_sign(x, result))


@rewrites("rsqrt_in_floats", "Rsqrt")
def float_root(node: OldOp, x: Any) -> Any:
    """Write rsqrt as a power, which has no integer kernel and so stays in floats.

    It lacks the corrections that `root` makes, since their comparisons and divisions break when
    they are quantized to 16 bits.
    """
    return square(node, tf.pow(x, -0.25))


@rewrites("guarded_log", "Log", "Log1p")
def log(node: OldOp, x: Any) -> Any:
    """Use no constant beyond float16's range, since an fp16 quantizer clamps those."""
    if x.dtype != tf.float32:
        return None
    huge = x * 2.0**-14 > 2.0**15
    scaled = tf.where(huge, x * 2.0**-8, x)
    result = tf.math.log(scaled) if node.op.type == "Log" else _log1p(scaled)
    result += 8 * math.log(2) * ones_where(huge, x)
    result = tf.where(huge & tf.equal(scaled, x), x, result)
    pole = tf.equal(x, 0 if node.op.type == "Log" else -1)
    # At the pole, this is minus infinity.
    return tf.where(pole, -1 / ones_where(~pole, x), result)


@rewrites("guarded_division", "DivNoNan")
def divide_no_nan(node: OldOp, a: Any, b: Any) -> Any:
    zero = tf.equal(b, 0)
    return tf.where(zero, tf.constant(0, a.dtype), a / (b + ones_where(zero, b)))


@rewrites("signed_atan2", "Atan2")
def signed_atan2(node: OldOp, y: Any, x: Any) -> Any:
    angle = tf.atan2(tf.abs(y), x)
    straight = tf.equal(y, 0) & _negative(x) & tf.equal(x, x)
    return _with_sign(y, tf.where(straight, tf.constant(math.pi, x.dtype), angle))


@rewrites("atan2_by_atan", "Atan2")
def atan2(node: OldOp, y: Any, x: Any) -> Any:
    rise, run = tf.abs(y), tf.abs(x)
    # Two zeros and two infinities have no quotient.
    slope = tf.where(tf.equal(rise, run), ones_where(rise > 0, x), rise / run)
    angle = tf.atan(slope)
    return _with_sign(y, tf.where(_negative(x), math.pi - angle, angle))
