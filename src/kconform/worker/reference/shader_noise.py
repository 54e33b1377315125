"""Noise for GPU shaders, from the accuracy that WGSL and Vulkan promise for each function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.judge.allowance import MARGIN
from kconform.judge.evidence import Array
from kconform.worker.reference.half_noise import MixedNoise
from kconform.worker.reference.interpreter import Op, Value
from kconform.worker.reference.noise import Noise

_ULP = 2.0**-23
#: The absolute error of sin and cos from -pi to pi. Beyond that, nothing is promised.
_SINE = 2.0**-11
_TINY, _HUGE = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)


def _of_exp(x: Array) -> Any:
    """Return the error of exp(x), as a share of its result."""
    return (3 + 2 * np.abs(x)) * _ULP


def _of_log(y: Array) -> Any:
    return np.maximum(2.0**-21, 3 * _ULP * np.abs(y))


def _of_atan(y: Array, *operands: Array) -> Any:
    return 4096 * _ULP * np.abs(y)


def _of_pow(y: Array, x: Array, power: Array) -> Any:
    """Return the error of a power, which a shader computes as exp2(power * log2(x))."""
    log = np.log2(np.maximum(np.abs(x), _TINY))
    return np.abs(y) * (_of_exp(power * log) + np.log(2) * np.abs(power) * _of_log(log))


#: From an op's result and operands, to the largest error. The noise for a CPU covers the rest.
_BOUNDS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("Sin", "Cos"), lambda y, x: _SINE),
    "Tan": lambda y, x: _SINE * (np.abs(np.cos(x)) + np.abs(np.sin(x))) / np.cos(x) ** 2,
    **dict.fromkeys(("Atan", "Atan2"), _of_atan),
    **dict.fromkeys(("Asin", "Acos"), lambda y, x: np.maximum(6.81e-5, _of_atan(y))),
    **dict.fromkeys(("Sinh", "Cosh"), lambda y, x: _of_exp(x) * np.cosh(x)),
    # Or that of sinh(x) / cosh(x), if that is wider.
    "Tanh": lambda y, x: np.maximum(1e-5, (1 + np.abs(y)) * _of_exp(x) + 3 * _ULP),
    # It is log(x + sqrt(x * x - 1)), whose root is steep near 1.
    "Acosh": lambda y, x: _of_log(y) + 3 * _ULP * x / np.maximum(np.sinh(y), np.sqrt(_ULP)),
    # It is log(x + sqrt(x * x + 1)), whose terms cancel for a negative x.
    "Asinh": lambda y, x: _of_log(y) + 6 * _ULP * np.cosh(y) * np.exp(-y),
    "Pow": _of_pow,
}


def _not_normal(x: Array) -> Array:
    return np.asarray((np.abs(x) < _TINY) | (np.abs(x) > 2.0**126))


#: From an op's operands, to the elements for which nothing is promised.
_OPEN: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(("Sin", "Cos", "Tan"), lambda x: np.abs(x) > np.pi),
    # Their bounds are those of a formula, in which exp(x) or x * x overflows.
    **dict.fromkeys(("Sinh", "Cosh", "Tanh"), lambda x: np.abs(x) > np.log(_HUGE)),
    "Acosh": lambda x: x > np.sqrt(_HUGE),
    # Below that, the terms of its formula may cancel to zero.
    "Asinh": lambda x: (x > np.sqrt(_HUGE)) | (x < -(2.0**10)),
    "Atan2": lambda y, x: _not_normal(x) | (np.abs(y) < _TINY),
    "RealDiv": lambda x, y: _not_normal(y),
    "Reciprocal": _not_normal,
}


class _Shader(Noise):
    # Not even 6 / 3 need be 2.
    exact_divisions = False

    def step(self, op: Op, operands: list[Any], results: list[Any]) -> Any:
        step = super().step(op, operands, results)
        if op.type not in _BOUNDS or results[0].dtype != tf.float32:
            return step
        arrays = (np.asarray(each, np.float64) for each in (results[0], *operands))
        return np.maximum(step, _BOUNDS[op.type](*arrays) / MARGIN)


class ShaderNoise(MixedNoise):
    """The hook for GPU shaders. It adds their errors, and varies what they leave undefined.

    Undefined are NaN, the infinities, and a function outside the domain of its bound. Such an
    element gets another value in each run, so that the outputs that it reaches are not judged.
    """

    single = _Shader

    def __init__(self, run: int) -> None:
        super().__init__(run)
        self._run, self._rng = run, np.random.default_rng(run)

    def __call__(self, op: Op, operands: Sequence[Value], results: list[Any]) -> list[Any] | None:
        noisy = super().__call__(op, operands, results)
        if op.type in ("Equal", "NotEqual") and operands[0].tensor.dtype.is_floating:
            return [self._compared(results[0], *(each.tensor for each in operands))]
        if not results or results[0].dtype not in (tf.float32, tf.float16):
            return noisy
        value = np.asarray((noisy or results)[0])
        undefined = ~np.isfinite(np.asarray(results[0]))
        if op.type in _OPEN:
            undefined = undefined | _OPEN[op.type](*(np.asarray(each.tensor) for each in operands))
        # A subnormal number may be flushed to zero.
        subnormal = (np.abs(value) < _TINY) & (value != 0)
        if not (undefined.any() or subnormal.any()):
            return noisy
        value = np.where(subnormal, np.sign(value) * _TINY * (self._run % 2), value)
        value = np.where(undefined, self._anything(value), value).astype(
            np.asarray(results[0]).dtype
        )
        return [tf.convert_to_tensor(value), *results[1:]]

    def _compared(self, result: Any, *operands: Any) -> Any:
        """Return an equality test's result, alternating by run where an operand is not finite.

        An undefined value may equal the other operand, which the values of `_anything` never do.
        """
        a, b = (~tf.math.is_finite(each) for each in operands)
        return tf.where(a | b, self._run % 2 == 0, result)

    def _anything(self, like: Array) -> Any:
        """Return this run's stand-in for an undefined value: an infinity, and later any number."""
        if self._run < 2:
            return (1 - 2 * self._run) * np.inf
        return self._rng.normal(0, 2, like.shape)
