"""Elementwise arithmetic, comparisons, casts and activations."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kconform.toolchains.coreml.mil.semantics import OPS, documented, op, valid

_erf = np.vectorize(math.erf, otypes=[float])


def _sigmoid(x: Any) -> Any:
    return np.exp(-np.logaddexp(0, -x))


def broadcast(*arrays: Any) -> None:
    """Raise InvalidProgram unless the arrays broadcast together."""
    shapes = [array.shape for array in arrays]
    columns = ({shape[-n] for shape in shapes if len(shape) >= n} for n in range(1, 9))
    valid(all(len(sizes - {1}) <= 1 for sizes in columns), f"cannot broadcast {shapes}")


def _unary(function: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda x: function(x)


def _binary(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def apply(x: Any, y: Any) -> Any:
        broadcast(x, y)
        return function(x, y)

    return apply


def _floor_div(x: Any, y: Any) -> Any:
    if x.dtype.kind == "f":
        return np.floor(x / y)
    documented(np.all(y != 0), "with an integer divided by zero")
    return x // y


def _mod(x: Any, y: Any) -> Any:
    documented(np.all(y != 0), "with a divisor of zero")
    documented(np.array_equal(np.mod(x, y), np.fmod(x, y), equal_nan=True), "with mixed signs")
    return np.mod(x, y)


def _pow(x: Any, y: Any) -> Any:
    documented(x.dtype.kind == "f" or np.all(y >= 0), "with a negative integer exponent")
    return np.power(x, y)


_UNARY: dict[str, Callable[[Any], Any]] = {
    "abs": np.abs,
    "acos": np.arccos,
    "asin": np.arcsin,
    "atan": np.arctan,
    "atanh": np.arctanh,
    "ceil": np.ceil,
    "cos": np.cos,
    "cosh": np.cosh,
    "erf": _erf,
    "exp": np.exp,
    "exp2": np.exp2,
    "floor": np.floor,
    "identity": lambda x: x,
    "logical_not": np.logical_not,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "sigmoid": _sigmoid,
    "sign": np.sign,
    "sin": np.sin,
    "sinh": np.sinh,
    "softplus": lambda x: np.logaddexp(0, x),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "sqrt": np.sqrt,
    "square": np.square,
    "tan": np.tan,
    "tanh": np.tanh,
}
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "add": np.add,
    "equal": np.equal,
    "floor_div": _floor_div,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "mod": _mod,
    "mul": np.multiply,
    "not_equal": np.not_equal,
    "pow": _pow,
    "real_div": np.true_divide,
    "sub": np.subtract,
}
OPS.update({name: _unary(function) for name, function in _UNARY.items()})
OPS.update({name: _binary(function) for name, function in _BINARY.items()})


@op
def cast(x: Any, dtype: str) -> Any:
    """Cut off fractions for an integer dtype, as coremltools' value inference does.

    The evaluator then converts the result to its declared dtype, as it does for every op.
    """
    if dtype == "bool":
        return x != 0
    return np.trunc(x) if "int" in dtype and x.dtype.kind == "f" else x


@op
def round_(x: Any) -> Any:
    documented(not np.any((np.abs(x) % 1 == 0.5) & (x != 0.5)), "with a tie other than 0.5")
    return np.rint(x)


@op
def log(x: Any, epsilon: Any = 1e-45) -> Any:
    return np.log(x + epsilon)


@op
def rsqrt(x: Any, epsilon: Any = 1e-12) -> Any:
    return 1 / np.sqrt(x + epsilon)


@op
def inverse(x: Any, epsilon: Any = 1e-4) -> Any:
    return 1 / (x + epsilon)


@op
def clip(x: Any, alpha: Any, beta: Any) -> Any:
    return np.minimum(np.maximum(x, alpha), beta)


@op
def threshold(x: Any, alpha: Any) -> Any:
    return np.maximum(x, alpha)


@op
def select(cond: Any, a: Any, b: Any) -> Any:
    broadcast(cond, a, b)
    return np.where(cond, a, b)


@op
def silu(x: Any) -> Any:
    return x * _sigmoid(x)


@op
def elu(x: Any, alpha: Any) -> Any:
    return np.where(x > 0, x, alpha * np.expm1(x))


@op
def leaky_relu(x: Any, alpha: Any) -> Any:
    return np.where(x >= 0, x, alpha * x)


@op
def prelu(x: Any, alpha: Any) -> Any:
    return leaky_relu(x, per_channel(alpha, x))


@op
def clamped_relu(x: Any, alpha: Any, beta: Any) -> Any:
    return np.minimum(leaky_relu(x, alpha), beta)


@op
def thresholded_relu(x: Any, alpha: Any) -> Any:
    return np.where(x >= alpha, x, 0)


@op
def linear_activation(x: Any, alpha: Any, beta: Any) -> Any:
    return x * alpha + beta


@op
def sigmoid_hard(x: Any, alpha: Any, beta: Any) -> Any:
    return np.clip(x * alpha + beta, 0, 1)


@op
def scaled_tanh(x: Any, alpha: Any, beta: Any) -> Any:
    return alpha * np.tanh(beta * x)


@op
def gelu(x: Any, mode: str = "EXACT") -> Any:
    if mode == "SIGMOID_APPROXIMATION":
        return x * _sigmoid(1.702 * x)
    if mode == "TANH_APPROXIMATION":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + _erf(x / math.sqrt(2)))


def per_channel(vector: Any, x: Any) -> Any:
    """Shaped to broadcast along the second axis, where MIL keeps channels."""
    return np.reshape(vector, (-1,) + (1,) * (x.ndim - 2))
