"""The MIL ops for compressed constants and quantized activations."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kconform.judge.quantized.twin import along, levels_of, unpacked
from kconform.toolchains.coreml.mil.semantics import documented, op, valid


def blocks(values: Any, shape: tuple[int, ...]) -> Any:
    """Expand one value for each block of a tensor to one value for each of its elements."""
    return values[np.ix_(*(np.arange(n) * values.shape[i] // n for i, n in enumerate(shape)))]


@op
def constexpr_affine_dequantize(quantized_data: Any, zero_point: Any, scale: Any, axis: Any) -> Any:
    shape = [-1 if n == axis % quantized_data.ndim else 1 for n in range(quantized_data.ndim)]
    return (quantized_data.astype(float) - np.reshape(zero_point, shape)) * np.reshape(scale, shape)


@op
def constexpr_blockwise_shift_scale(data: Any, scale: Any, offset: Any = None) -> Any:
    valid(scale.ndim == data.ndim, f"scales of the shape {scale.shape} for {data.shape}")
    shift = 0 if offset is None else blocks(offset, data.shape)
    return blocks(scale, data.shape) * (data - shift)


@op
def constexpr_cast(source_val: Any, output_dtype: str) -> Any:
    return source_val


@op
def constexpr_lut_to_dense(indices: Any, lut: Any, shape: Any = None, vector_axis: Any = 0) -> Any:
    """Look up each index in a table. Only the iOS 16 form has a `shape`, and packed indices."""
    if shape is not None:
        return lut[_bit_fields(indices, int(math.log2(len(lut))), shape)]
    tables = blocks(np.arange(math.prod(lut.shape[:-2])).reshape(lut.shape[:-2]), indices.shape)
    axis = int(vector_axis) % indices.ndim
    sizes = list(indices.shape)
    sizes[axis] *= lut.shape[-1]
    vectors = lut.reshape(-1, *lut.shape[-2:])[tables, indices]
    return np.moveaxis(vectors, -1, axis + 1).reshape(sizes)


@op
def constexpr_sparse_to_dense(nonzero_data: Any, mask: Any, shape: Any = None) -> Any:
    kept = (mask if shape is None else _bit_fields(mask, 1, shape)).astype(bool)
    valid(kept.sum() == nonzero_data.size, f"{nonzero_data.size} values for {kept.sum()} places")
    dense = np.zeros(kept.shape, nonzero_data.dtype)
    dense[kept] = nonzero_data
    return dense


def _bit_fields(data: Any, bits: int, shape: Any) -> Any:
    return unpacked(data.astype(np.uint8).tobytes(), f"uint{bits}", shape.tolist())


@op
def quantize(input: Any, scale: Any, output_dtype: str, zero_point: Any = 0, axis: Any = 0) -> Any:
    documented(not np.isnan(input).any(), "with NaN")
    scale, zero_point = (along(np.array(v), int(axis), input.shape) for v in (scale, zero_point))
    # Which way a tie goes is left open, but either is within the rounding that the scale implies.
    return np.clip(np.rint(input / scale) + zero_point, *levels_of(output_dtype))


@op
def dequantize(input: Any, scale: Any, zero_point: Any = 0, axis: Any = 0) -> Any:
    scale, zero_point = (along(np.array(v), int(axis), input.shape) for v in (scale, zero_point))
    return scale * (input - zero_point)
