"""The remedy for Fourier transforms, which keeps complex tensors out of a file."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.remedies.constants import constant
from kconform.remedies.replay import OldOp
from kconform.remedies.rules import rewrites, sizes

_fourier = partial(rewrites, "fft_by_matrices", everywhere=True)


@dataclass(frozen=True)
class Parts:
    """Stands in for a complex tensor, as two real ones."""

    real: Any
    imaginary: Any


def _times(x: Any, matrix: Any) -> Any:
    """Multiply the last axis of `x` by a real NumPy matrix.

    The matrix is rounded first, so that an entry such as sin(pi) is exactly 0.
    """
    rows = tf.reshape(x, [-1, len(matrix)]) @ tf.constant(matrix.round(15), x.dtype)
    return tf.reshape(rows, [*sizes(x)[:-1], matrix.shape[1]])


def _waves(rows: int, columns: int, count: int) -> Any:
    """Return the top left corner of the matrix of a Fourier transform of length `count`."""
    return np.exp(-2j * np.pi * (np.outer(range(rows), range(columns)) % count / count))


def _product(x: Parts, matrix: Any) -> Parts:
    return Parts(
        _times(x.real, matrix.real) - _times(x.imaginary, matrix.imag),
        _times(x.real, matrix.imag) + _times(x.imaginary, matrix.real),
    )


def _length(x: Any) -> int | None:
    shape = (x.real if isinstance(x, Parts) else x).shape
    return None if shape.rank is None else shape[-1]


@_fourier("Complex")
def joined(node: OldOp, real: Any, imaginary: Any) -> Any:
    if real.shape.rank == 0:
        real = real + tf.zeros_like(imaginary)
    elif imaginary.shape.rank == 0:
        imaginary = imaginary + tf.zeros_like(real)
    return [Parts(real, imaginary)] if real.shape.is_compatible_with(imaginary.shape) else None


def _as_parts(x: Any) -> Parts | None:
    if isinstance(x, Parts):
        return x
    known = constant(x)
    return None if known is None else Parts(tf.constant(known.real), tf.constant(known.imag))


@_fourier("Mul", "AddV2", "Sub")
def arithmetic(node: OldOp, x: Any, y: Any) -> Any:
    if not (isinstance(x, Parts) or isinstance(y, Parts)):
        return None
    a, b = _as_parts(x), _as_parts(y)
    if a is None or b is None:
        return consumer(node, x, y)
    if node.op.type == "Mul":
        real = a.real * b.real - a.imaginary * b.imaginary
        return [Parts(real, a.real * b.imaginary + a.imaginary * b.real)]
    combine = tf.add if node.op.type == "AddV2" else tf.subtract
    return [Parts(combine(a.real, b.real), combine(a.imaginary, b.imaginary))]


@_fourier("Exp")
def exponential(node: OldOp, x: Any) -> Any:
    if not isinstance(x, Parts):
        return None
    return [Parts(tf.exp(x.real) * tf.cos(x.imaginary), tf.exp(x.real) * tf.sin(x.imaginary))]


@_fourier("StridedSlice", "Slice", "Reshape", "Transpose", "ExpandDims", "Squeeze", "Pad")
def moved(node: OldOp, x: Any, *others: Any) -> Any:
    if not isinstance(x, Parts):
        return None
    dtypes = {node.result.dtype: x.real.dtype}
    return [Parts(*(node.again(p, *others, dtypes=dtypes)[0] for p in (x.real, x.imaginary)))]


@_fourier("RFFT")
def real_transform(node: OldOp, x: Any, length: Any) -> Any:
    """Compute an RFFT as two real matrix products.

    TensorFlow crops the operand to the FFT's length. Rows of zeros in the matrices do the same.
    """
    if (known := constant(length)) is None or (rows := _length(x)) is None:
        return None
    count = int(known[0])
    matrix = _waves(rows, count // 2 + 1, count) * (np.arange(rows) < count)[:, None]
    return [Parts(_times(x, matrix.real), _times(x, matrix.imag))]


@_fourier("FFT")
def transform(node: OldOp, x: Any) -> Any:
    if not isinstance(x, Parts) or (count := _length(x)) is None:
        return consumer(node, x)
    return [_product(x, _waves(count, count, count))]


@_fourier("IRFFT")
def inverse_real_transform(node: OldOp, x: Any, length: Any) -> Any:
    """Compute an IRFFT as the real part of a complex matrix product."""
    known, rows = constant(length), _length(x)
    if not isinstance(x, Parts) or known is None or rows is None:
        return consumer(node, x, length)
    count = int(known[0])
    doubled = 2 * np.arange(rows)[:, None]
    # A frequency also stands for its mirror image, except for 0 and count / 2, which have none.
    copies = np.where(doubled % count == 0, 1, 2)
    shares = np.where(doubled <= count, copies, 0) / count
    return _product(x, _waves(rows, count, count).conj() * shares).real


@_fourier("*")
def consumer(node: OldOp, *operands: Any) -> Any:
    """Handle any other op that takes `Parts`. Most get a true complex tensor again."""
    if node.op.type == "Identity" or not any(isinstance(each, Parts) for each in operands):
        return None
    first = operands[0]
    if node.op.type in ("Real", "Imag"):
        return first.real if node.op.type == "Real" else first.imaginary
    if node.op.type == "Shape":
        return tf.shape(first.real, node.result.dtype)
    if node.op.type == "ComplexAbs":
        return tf.sqrt(first.real * first.real + first.imaginary * first.imaginary)
    whole = (tf.complex(x.real, x.imaginary) if isinstance(x, Parts) else x for x in operands)
    return node.again(*whole)
