"""Rounding-sized noise for the result of each inexact TensorFlow op."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.core.precision import Precision
from kconform.judge.evidence import Array
from kconform.worker.reference.interpreter import Op, Value, contracted

ULPS = 4.0
#: Runtimes approximate saturating functions to an absolute error, that of a result this large.
SATURATION_FLOOR = 0.25


def op_names(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: These move, choose or round their operands. Any op not listed here gets noise.
EXACT = op_names("""
    Abs BatchToSpaceND Bitcast BroadcastTo Ceil CheckNumerics ClipByValue ConcatV2 Const
    DepthToSpace Input
    Diag DiagPart DynamicPartition DynamicStitch EnsureShape ExpandDims ExtractImagePatches Fill
    Floor GatherNd GatherV2 MatrixBandPart MatrixDiagPartV3 MatrixDiagV3 MatrixSetDiagV3 Max
    MaxPool MaxPool3D MaxPoolV2 Maximum Min Minimum MirrorPad Neg OneHot Pack Pad PadV2
    ReadVariableOp Relu Relu6 Reshape ResizeNearestNeighbor ResourceGather ResourceGatherNd
    ReverseSequence ReverseV2 Rint Roll Round Select SelectV2 Sign Slice SpaceToBatchND
    SpaceToDepth Split SplitV Squeeze StridedSlice TensorListConcatV2 TensorListGather
    TensorListGetItem TensorListPopBack TensorListStack TensorScatterUpdate Tile TopKV2 Transpose
    Unique Unpack XlaDynamicUpdateSlice
""")
#: Terms can cancel in these, so their error scales with the op on absolute values.
_SUMS = op_names("""
    Add AddN AddV2 AvgPool AvgPool3D BatchMatMul BatchMatMulV2 BatchMatMulV3 BiasAdd Conv2D
    Conv2DBackpropInput Conv3D Conv3DBackpropInputV2 Cumsum DepthwiseConv2dNative Einsum MatMul
    Mean ResizeArea ScatterNd SegmentSum Sub Sum TensorScatterAdd
    UnsortedSegmentSum
""")
_POSITIVE = op_names("Erfc Sigmoid Softmax Softplus")
_UNIT_RANGE = op_names("Cos Erf Sigmoid Sin Softmax Softsign Tanh")
_SATURATING = (
    _POSITIVE
    | _UNIT_RANGE
    | op_names("""
    Acos Acosh Asin Asinh Atan Atanh Elu Expm1 Log Log1p LogSoftmax Selu Sinh
""")
)
#: These are exact on numbers with few significant bits, such as a loop's float counter.
_ARITHMETIC = op_names("Add AddV2 Mul Square Sub")
REMAINDERS = {"FloorMod": np.mod, "Mod": np.fmod, "TruncateMod": np.fmod}
#: These round a quotient, which may fall on either side of a whole number: 0.5 // 0.1 is 4 or 5.
_DIVISIONS = {"FloorDiv", *REMAINDERS}
#: Whether a result below the smallest normal number is kept or flushed to zero is left open.
_UNDERFLOWING = op_names("Exp Mul Pow RealDiv Square")
#: These round a position or a mean, whose error is one of the image's largest value.
_OVER_THE_RANGE = op_names("AdjustContrastv2 CropAndResize ImageProjectiveTransformV3")
FOURIER = re.compile(r"(?P<inverse>I)?R?FFT((?P<rank>\d)D)?")
#: TensorFlow takes bicubic weights from a table of this many steps; others compute them.
_BICUBIC_STEPS = 1024
#: Added one after another, n terms can be off by n / 2 ulps. `ULPS` covers a run of this many.
_RUN = 128
#: The errors of n terms that are added to a bias grow with the root of n. `ULPS` covers this many.
_RUN_ON_A_BIAS = 64
#: From this run on, a result moves by a part of its step. Behind a function that is chaotic at
#: that scale, such as the tangent of 1e12, two values alone can lie close together by chance.
_FIRST_PARTIAL_RUN = 40
#: A tensor with more elements than this uses narrower types, for speed.
_LARGE = 2**14


class Noise:
    """A hook for the interpreter. Run 0 moves every result up, run 1 down, the rest at random."""

    #: Whether a division of numbers with few significant bits is taken to be exact.
    exact_divisions = True

    def __init__(self, run: int) -> None:
        self._run = run
        self._rng = np.random.default_rng(run)

    def __call__(self, op: Op, operands: Sequence[Value], results: list[Any]) -> list[Any] | None:
        if FOURIER.fullmatch(op.type):
            share = ULPS * _epsilon(results[0].dtype.real_dtype)
            return [self.transformed(op, np.asarray(operands[0].tensor), results[0], share)]
        if op.type == "NonMaxSuppressionV5":
            return [results[0], self._decayed(operands, *results[:2]), results[2]]
        if op.type in EXACT or not results or not results[0].dtype.is_floating:
            return None
        if op.type == "Cast" and not _narrows(operands[0].tensor.dtype, results[0].dtype):
            return None
        clean = np.asarray(results[0])
        if "Random" in op.type or "TruncatedNormal" in op.type:
            # No route promises TensorFlow's random stream.
            noisy = self._rng.random(clean.shape)
        else:
            tensors = [operand.tensor for operand in operands]
            with np.errstate(all="ignore"):
                more = _lost_on_a_bias(op, operands) + _lost_over_inputs(op, operands, clean)
                noisy = self._disturb(op, tensors, results, more)
                if op.type in _ARITHMETIC or (self.exact_divisions and op.type in _DIVISIONS):
                    noisy = np.where(_is_exact(op, tensors, clean), clean, noisy)
        with np.errstate(over="ignore"):
            return [tf.convert_to_tensor(np.asarray(noisy, clean.dtype)), *results[1:]]

    def step(self, op: Op, operands: list[Any], results: list[Any]) -> Any:
        """Return how far each element of the result is moved."""
        return ULPS * _epsilon(results[0].dtype) * _scale(op, operands, results)

    def transformed(self, op: Op, x: Array, result: Any, share: float) -> Any:
        """Return the noisy result of a Fourier transform.

        Each real and imaginary part is a sum over the whole signal, whose terms may each be off by
        this `share`.
        """
        name, clean = FOURIER.fullmatch(op.type), np.asarray(result)
        assert name is not None
        axes = tuple(range(-int(name["rank"] or 1), 0))
        total = np.abs(x).sum(axes, keepdims=True)
        if name["inverse"]:
            total = total / np.prod([x.shape[axis] for axis in axes])
        signs = 1 - 2 * self._rng.integers(0, 2, (2, *clean.shape))
        real, imaginary = signs if self._run > 1 else [1 - 2 * self._run] * 2
        direction = real + 1j * imaginary if result.dtype.is_complex else real
        return tf.convert_to_tensor((clean + direction * share * total).astype(clean.dtype))

    def _decayed(self, operands: Sequence[Value], picks: Any, scores: Any) -> Any:
        """Return the noisy scores of a soft suppression, which each earlier box has multiplied."""
        clean, given, sigma = _wide(scores), _wide(operands[1].tensor), float(operands[5].tensor)
        if not sigma or not given.size:
            return scores
        factors = np.arange(clean.size) * (clean != given[picks])
        sign = 1 - 2 * (self._rng.integers(0, 2, clean.shape) if self._run > 1 else self._run)
        share = ULPS * _epsilon(scores.dtype) * max(1, 0.5 / sigma)
        return tf.cast(clean * (1 + sign * share * np.sqrt(factors)), scores.dtype)

    def _disturb(self, op: Op, operands: list[Any], results: list[Any], more: Any) -> Array:
        clean = _wide(results[0])
        if self._run < 2:
            sign: Any = 1 - 2 * self._run
        else:
            kind: Any = np.int8 if clean.size > _LARGE else np.int64
            sign = 1 - 2 * self._rng.integers(0, 2, clean.shape, kind)
        if self._run >= _FIRST_PARTIAL_RUN:
            sign = sign * self._rng.random(clean.shape, np.float32)
        share = ULPS * _epsilon(results[0].dtype)
        if op.type in REMAINDERS:
            return self._remainder(op, operands, sign * share)
        if op.type == "FloorDiv":
            moved = (_wide(operands[0]) * (1 + sign * share)).astype(np.asarray(results[0]).dtype)
            return _wide(op([tf.convert_to_tensor(moved), operands[1]])[0])
        step = self.step(op, operands, results) + more
        noisy = np.where(np.isfinite(step), clean + sign * step, clean)
        if op.type in _UNDERFLOWING:
            tiny = np.finfo(np.float32).tiny
            nonzero = functools.reduce(np.logical_and, (_wide(t) != 0 for t in operands))
            flushed = np.where(sign > 0, tiny, np.float32(0))
            noisy = np.where(nonzero & (np.abs(clean) < tiny), flushed, noisy)
        # Noise must not take a function out of its range: log(sigmoid(x)) stays finite.
        if op.type in _POSITIVE:
            noisy = np.maximum(noisy, clean / 4)
        return np.clip(noisy, -1, 1) if op.type in _UNIT_RANGE else noisy

    def _remainder(self, op: Op, operands: list[Any], share: Any) -> Array:
        """Return the remainder of a dividend that is moved by this share of itself.

        It is moved in float64. In its own dtype it could take only a few values, whose remainders
        by a tiny divisor may lie close together by chance.
        """
        dividend, divisor = (np.asarray(each, np.float64) for each in operands)
        step = dividend * share
        clean, moved = (REMAINDERS[op.type](x, divisor) for x in (dividend, dividend + step))
        if self._run >= 2:
            return np.asarray(moved)
        # On its way past a multiple of the divisor, a remainder jumps to its other end.
        end = np.copysign(divisor, clean)
        way = (clean + step) / end
        return np.asarray(np.select([way > 1, way < 0], [np.zeros_like(end), end], moved))


def _scale(op: Op, operands: list[Any], results: list[Any]) -> Any:
    """Return for each element the magnitude whose rounding error the result inherits."""
    size = np.abs(_wide(results[0]))
    if op.type in _SUMS:
        absolute = [tf.abs(t) if t.dtype.is_floating else t for t in operands]
        total = op(absolute, as_type="AddV2" if op.type == "Sub" else None)[0]
        return np.maximum(size, np.abs(_wide(total))) * max(1, _terms(op, operands, size) / _RUN)
    if op.type.startswith("FusedBatchNorm"):
        return _batch_norm_scale(op, operands, results)
    if op.type in ("ResizeBilinear", "ResizeBicubic", "ScaleAndTranslate"):
        # The sample's position is rounded too, so even a neighbour with no weight counts.
        image = np.abs(_wide(operands[0]))
        coarse = 1 / (2 * _BICUBIC_STEPS * ULPS * _epsilon(results[0].dtype))
        factor = coarse if op.type == "ResizeBicubic" else max(1, max(image.shape[1:3]) / ULPS)
        return factor * image.max(axis=(1, 2), keepdims=True, initial=0)
    if op.type in _OVER_THE_RANGE:
        image = np.abs(_wide(operands[0]))
        return np.maximum(size, image.max(initial=0) * max(1, max(image.shape[1:3]) / ULPS))
    if op.type.startswith("FakeQuant"):
        # A level is counted from the end of the range, so even a zero can be off by its last bit.
        ends = [_wide(each) for each in operands[1:]] or [op.attrs["min"], op.attrs["max"]]
        return max(np.abs(each).max() for each in ends)
    if op.type == "Exp":
        return size * np.maximum(1, np.abs(_wide(operands[0])))
    if op.type == "Tan":
        # Near a pole it inherits the absolute error of the cosine, which it is divided by.
        return np.maximum(size, SATURATION_FLOOR * (1 + size**2))
    if op.type == "Pow":
        return size * np.maximum(1, np.abs(np.log(size)))
    return np.maximum(size, SATURATION_FLOOR) if op.type in _SATURATING else size


def _lost_on_a_bias(op: Op, operands: Sequence[Value]) -> Any:
    """Return the further error of a bias that is added to a long product.

    XNNPACK starts the sum from the bias, so each term is rounded to the bias' last bit.
    """
    if op.type not in ("BiasAdd", "AddV2") or operands[0].terms <= _RUN_ON_A_BIAS:
        return 0.0
    product, bias = operands
    if bias.fed or bias.tensor.dtype != tf.float32:
        return 0.0
    (spread,) = op([tf.zeros_like(product.tensor), tf.abs(bias.tensor)])
    return (
        ULPS * _epsilon(tf.float32) * ((product.terms / _RUN_ON_A_BIAS) ** 0.5 - 1) * _wide(spread)
    )


def _lost_over_inputs(op: Op, operands: Sequence[Value], result: Array) -> Any:
    """Return the further error of a long product in which neither operand is a weight.

    Its terms can all have one sign, and their errors then add up as those of a long sum do.
    """
    if result.dtype != np.float32 or not all(each.fed for each in operands):
        return 0.0
    terms = contracted(op, [each.tensor for each in operands])
    return (
        ULPS * _epsilon(tf.float32) * (terms / _RUN - 1) * np.abs(result) if terms > _RUN else 0.0
    )


def _terms(op: Op, operands: list[Any], result: Array) -> float:
    """Return how many terms a runtime may add one after another for each element of the result."""
    if op.type == "Cumsum":
        return int(operands[0].shape[int(operands[1])])
    if op.type in ("Sum", "Mean"):
        return int(np.size(operands[0])) / max(1, result.size)
    return 1


def _batch_norm_scale(op: Op, operands: list[Any], results: list[Any]) -> Any:
    x = _wide(operands[0])
    statistics = results[1:3] if op.attrs.get("is_training", True) else operands[3:5]
    shape = [-1] + [1] * (x.ndim - 2) if op.attrs.get("data_format", b"")[:2] == b"NC" else [-1]
    gamma, beta, mean, variance = (_wide(t).reshape(shape) for t in (*operands[1:3], *statistics))
    deviation = np.sqrt(variance + op.attrs.get("epsilon", 1e-4))
    return (np.abs(x) + np.abs(mean)) * np.abs(gamma) / deviation + np.abs(beta)


def _is_exact(op: Op, operands: list[Any], result: Array) -> Any:
    """Return a mask of the elements that every way of computing the op gets right."""
    exact = _short([*operands, result])
    if op.type not in REMAINDERS:
        return exact
    # A kernel may subtract this multiple of the divisor, and would have to round it.
    multiple = np.asarray(operands[0], np.float64) - result.astype(np.float64)
    return exact & (multiple.astype(result.dtype) == multiple)


def _short(tensors: Sequence[Any]) -> Any:
    """Return a mask of the elements where every tensor uses at most half of its significand."""
    return functools.reduce(np.logical_and, (has_few_bits(np.asarray(t)) for t in tensors))


def has_few_bits(array: Array) -> Any:
    """Return a mask of the elements that use at most half of their significand's bits."""
    low = (1 << int(-np.log2(_epsilon(tf.as_dtype(array.dtype))) + 2) // 2) - 1
    # Signed, since NumPy 1 has no common type for a uint64 scalar and an int.
    return (array.view(f"i{array.itemsize}") & low) == 0


def _narrows(source: Any, target: Any) -> bool:
    return bool(source.is_floating and _epsilon(target) > _epsilon(source))


def _epsilon(dtype: Any) -> float:
    return 2.0**-7 if dtype == tf.bfloat16 else float(np.finfo(dtype.as_numpy_dtype).eps)


def _wide(tensor: Any) -> Array:
    """Return the tensor as float64. A large float32 one is kept, or deep networks would be slow."""
    array = np.asarray(tensor)
    return array if array.size > _LARGE and array.dtype == np.float32 else array.astype(np.float64)


@dataclass
class RangeWatch:
    """A hook that changes nothing, and notes the first number that a precision cannot hold."""

    precision: Precision
    overflow: str | None = None

    def __call__(self, op: Op, operands: Sequence[Value], results: list[Any]) -> None:
        if self.overflow is None and results and results[0].dtype.is_floating:
            sizes = np.abs(np.asarray(results[0], np.float64))
            if (most := sizes[np.isfinite(sizes)].max(initial=0)) > self.precision.largest:
                self.overflow = (
                    f"the model overflows {self.precision.name}'s range: {op.type} reaches "
                    f"{most:.3g}, past {self.precision.largest:.0f}"
                )
