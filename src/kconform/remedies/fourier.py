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
    """Stands for a complex tensor."""

    real: Any
    imaginary: Any


@_fourier("RFFT")
def transform(node: OldOp, x: Any, length: Any) -> Any:
    """The kernel crops its operand to the length, and so do the matrices' last rows of zeros."""
    if (known := constant(length)) is None or x.shape.rank is None or x.shape[-1] is None:
        return None
    count, places = int(known[0]), np.arange(x.shape[-1])[:, None]
    turns = places * np.arange(count // 2 + 1) % count / count
    rows, kept = tf.reshape(x, [-1, len(places)]), sizes(x)[:-1]

    def product(wave: Any) -> Any:
        # Rounded, since sin(pi) has to be 0.
        matrix = tf.constant(wave(-2 * np.pi * turns).round(15) * (places < count), x.dtype)
        return tf.reshape(rows @ matrix, [*kept, turns.shape[1]])

    return [Parts(product(np.cos), product(np.sin))]


@_fourier("*")
def consumer(node: OldOp, *operands: Any) -> Any:
    if node.op.type == "Identity" or not any(isinstance(each, Parts) for each in operands):
        return None
    first = operands[0]
    if node.op.type in ("Real", "Imag"):
        return first.real if node.op.type == "Real" else first.imaginary
    if node.op.type == "ComplexAbs":
        return tf.sqrt(first.real * first.real + first.imaginary * first.imaginary)
    whole = (tf.complex(x.real, x.imaginary) if isinstance(x, Parts) else x for x in operands)
    return node.again(*whole)
