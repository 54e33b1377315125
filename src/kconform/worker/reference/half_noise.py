"""Noise for devices and ops that compute in fp16: floats are rounded to it, up or down at random.

Scaling the fp32 noise to fp16's ulp would allow more than the signal. Here inputs and weights
are rounded too, so their errors add up in sums as they do on the device, and need no bound.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.core.precision import FP16
from kconform.judge.evidence import Array
from kconform.worker.reference.interpreter import Op, Value, contracted
from kconform.worker.reference.noise import EXACT, FOURIER, REMAINDERS, Noise, op_names

#: The most that rounding moves a sine or a cosine.
_SINE_ROUNDING = 2.0**-12
#: The usual error of rounding a weight, as a share of it.
_WEIGHT_ROUNDING = 2.0**-12
#: On top of the rounding, for ops that a device approximates or splits into several.
_APPROXIMATION = 2.0**-11
#: The usual rounding error of one partial sum, as a share of the sum of the terms' sizes.
_PARTIAL_SUM_ROUNDING = 2.0**-13
#: With no more terms than this, the rounding of operands and results covers that error.
_LONG_SUM = 128
_APPROXIMATED = op_names("""
    Cos Elu Erf Exp FusedBatchNormV3 Log LogSoftmax Pow RealDiv Reciprocal ResizeBilinear Rsqrt
    Selu Sigmoid Sin Softmax Softplus Softsign Sqrt Tanh
""")


class HalfNoise:
    """A hook for the interpreter. Run 0 rounds every number up, run 1 down, the rest at random."""

    def __init__(self, run: int) -> None:
        self._run = run
        self._rng = np.random.default_rng(run)
        self._single = Noise(run)

    def __call__(self, op: Op, operands: Sequence[Value], results: list[Any]) -> list[Any] | None:
        if _is_half(results):
            return self._in_half(op, operands, results)
        if FOURIER.fullmatch(op.type):
            # Its sines and cosines are weights that the trace does not show, and are rounded too.
            x = np.asarray(operands[0].tensor)
            return [self._single.transformed(op, x, results[0], _SINE_ROUNDING)]
        if not results or results[0].dtype not in (tf.float32, tf.float64):
            return None
        value = np.asarray((self._single(op, operands, results) or results)[0])
        fits = np.array_equal(_nearest(np.asarray(results[0])), results[0])
        # A remainder of halves always fits, though the multiple that was subtracted may not.
        if fits and op.type not in _APPROXIMATED and op.type not in REMAINDERS:
            return None
        # Moving a whole weight matrix one way would be a bias that no rounding has.
        cast = op.type == "Cast" and not operands[0].fed
        stored = not operands or cast or op.type == "ReadVariableOp"
        at_random = stored or self._run >= 2
        up = self._rng.random(value.shape) < 0.5 if at_random else self._run == 0
        if op.type in _APPROXIMATED:
            # The same way as the rounding, or the two would cancel for a negative number.
            grows = up == (value > 0)
            value = value * (1 + np.where(grows, 1, -1) * _APPROXIMATION).astype(value.dtype)
        return [tf.convert_to_tensor(_rounded(value, up)), *results[1:]]

    def _in_half(self, op: Op, operands: Sequence[Value], results: list[Any]) -> list[Any] | None:
        """Return the noisy results of an op that the model itself has in fp16.

        A runtime may compute such an op in fp32, and round afterwards.
        """
        if op.type in EXACT:
            return None
        wide = [replace(each, tensor=_widened(each.tensor)) for each in operands]
        tensors = [each.tensor for each in wide]
        if op.type == "Cast":
            fine = [tf.cast(*tensors, tf.float32)]
        else:
            fine = [_widened(each) for each in op(tensors)]
        if op.type == "Einsum" and (terms := contracted(op, tensors)) > _LONG_SUM:
            fine = [fine[0] + self._partial_sum_error(op, tensors, terms)]
        if op.type == "Mul" and (product := operands[0].product) and not operands[1].fed:
            fine = [fine[0] + self._kernel_rounding_error(*product) * tensors[1]]
        return [tf.cast((self(op, wide, fine) or fine)[0], tf.float16), *results[1:]]

    def _kernel_rounding_error(self, product: Op, x: Any, kernel: Any) -> Any:
        """Converters fold a scale into the kernel before it, and round each weight once more."""
        signs = 1 - 2 * self._rng.integers(0, 2, kernel.shape).astype(np.float32)
        return product([_widened(x), _widened(kernel) * signs * _WEIGHT_ROUNDING])[0]

    def _partial_sum_error(self, op: Op, tensors: Sequence[Any], terms: int) -> Any:
        """TensorFlow's einsum rounds each partial sum to fp16, and these errors add up at random.

        So Keras' own result moves by this much when one of the terms changes its last bit.
        """
        total = op([tf.abs(each) for each in tensors])[0]
        sign = 1 - 2 * (self._rng.integers(0, 2, total.shape) if self._run >= 2 else self._run)
        return total * tf.cast(sign, total.dtype) * (_PARTIAL_SUM_ROUNDING * terms**0.5)


class MixedNoise:
    """The hook for fp32 artifacts. Only some ops get the rounding of fp16.

    Those are the ops that the model has in fp16, the weights that the artifact holds in it, and
    the ops that take such a weight.
    """

    single = Noise

    def __init__(self, run: int, half_values: bytes = b"") -> None:
        self._single, self._half = self.single(run), HalfNoise(run)
        self._half_values = np.frombuffer(half_values, np.float16)
        #: The weights that were rounded, by their ids.
        self._rounded: dict[int, Any] = {}

    def __call__(self, op: Op, operands: Sequence[Value], results: list[Any]) -> list[Any] | None:
        if self._half_values.size and self._is_held_in_half(op, operands, results):
            rounded = self._half(op, operands, results)
            if rounded:
                self._rounded[id(rounded[0])] = rounded[0]
            return rounded
        if _is_half(results) or any(id(each.tensor) in self._rounded for each in operands):
            return self._half(op, operands, results)
        return self._single(op, operands, results)

    def _is_held_in_half(self, op: Op, operands: Sequence[Value], results: list[Any]) -> bool:
        """Return whether the op gives a weight that the artifact holds in fp16.

        This goes by its values, since a converter renames, transposes and splits weights.
        """
        stored = not operands or op.type == "ReadVariableOp"
        if not stored or not results or results[0].dtype != tf.float32:
            return False
        return bool(np.isin(_nearest(np.asarray(results[0])), self._half_values).all())


def _is_half(results: Sequence[Any]) -> bool:
    return bool(results) and results[0].dtype == tf.float16


def _widened(tensor: Any) -> Any:
    return tf.cast(tensor, tf.float32) if tensor.dtype == tf.float16 else tensor


def _nearest(value: Array) -> Array:
    with np.errstate(over="ignore"):
        return value.astype(np.float16)


def _rounded(value: Array, up: Any) -> Array:
    """Round up or down to fp16. A number out of range is kept: overflow is a finding, not noise."""
    near = _nearest(value)
    with np.errstate(all="ignore"):
        beyond = np.nextafter(near, np.where(up, np.inf, -np.inf).astype(np.float16))
    chosen = np.where(np.where(up, near >= value, near <= value), near, beyond)
    return np.asarray(np.where(np.abs(value) < FP16.largest, chosen, value), value.dtype)
