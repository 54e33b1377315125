"""Convolution and pooling. Tensors are batch, channels, then one to three spatial axes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from kconform.toolchains.coreml.mil.elementwise import per_channel
from kconform.toolchains.coreml.mil.movement import ints
from kconform.toolchains.coreml.mil.semantics import documented, op, valid

Margins = list[tuple[int, int]]


def _or_ones(vector: Any, rank: int) -> list[int]:
    return [1] * rank if vector is None else ints(vector)


def _reach(kernel: Sequence[int], dilations: Sequence[int]) -> list[int]:
    return [(size - 1) * step + 1 for size, step in zip(kernel, dilations, strict=True)]


def _margins(
    sizes: Sequence[int], reach: Sequence[int], strides: Sequence[int], pad_type: str, pad: Any
) -> Margins:
    if pad_type == "custom" and pad is not None:
        return [(int(before), int(after)) for before, after in np.reshape(pad, (-1, 2))]
    if not pad_type.startswith("same"):
        return [(0, 0)] * len(sizes)
    margins = []
    for size, width, stride in zip(sizes, reach, strides, strict=True):
        total = max((-(-size // stride) - 1) * stride + width - size, 0)
        less, more = total // 2, total - total // 2
        margins.append((more, less) if pad_type == "same_lower" else (less, more))
    return margins


def _taps(
    x: Any, kernel: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
) -> Iterator[tuple[tuple[int, ...], Any]]:
    """For each place in the kernel, a view of the elements that it meets."""
    last = [
        size - width for size, width in zip(x.shape[2:], _reach(kernel, dilations), strict=True)
    ]
    valid(min(last) >= 0, f"the window {list(kernel)} does not fit into {x.shape}")
    for place in np.ndindex(*kernel):
        axes = zip(place, dilations, last, strides, strict=True)
        yield place, x[(..., *(slice(i * d, i * d + n + 1, s) for i, d, n, s in axes))]


def _padded(x: Any, margins: Margins, value: float = 0) -> Any:
    return np.pad(x, [(0, 0), (0, 0), *margins], constant_values=value)


def _mixed(matrices: Any, x: Any) -> Any:
    """Each group of channels times its own matrix."""
    groups, rows, columns = matrices.shape
    grouped = x.reshape(len(x), groups, columns, int(np.prod(x.shape[2:])))
    product = matrices * grouped if columns == 1 else matrices @ grouped
    return product.reshape(len(x), groups * rows, *x.shape[2:])


@op
def conv(
    x: Any,
    weight: Any,
    bias: Any = 0,
    strides: Any = None,
    pad_type: str = "valid",
    pad: Any = None,
    dilations: Any = None,
    groups: Any = 1,
) -> Any:
    kernel = weight.shape[2:]
    strides, dilations = _or_ones(strides, len(kernel)), _or_ones(dilations, len(kernel))
    valid(x.shape[1] == weight.shape[1] * groups, f"{weight.shape} does not fit {x.shape}")
    padded = _padded(x, _margins(x.shape[2:], _reach(kernel, dilations), strides, pad_type, pad))
    total = sum(
        _mixed(weight[(..., *place)].reshape(int(groups), -1, weight.shape[1]), met)
        for place, met in _taps(padded, kernel, strides, dilations)
    )
    return total + per_channel(bias, x)


@op
def conv_transpose(
    x: Any,
    weight: Any,
    bias: Any = 0,
    pad: Any = None,
    output_shape: Any = None,
    pad_type: str = "valid",
    strides: Any = None,
    dilations: Any = None,
    groups: Any = 1,
) -> Any:
    """The transpose of the `conv` that maps the result's shape to that of `x`."""
    kernel = weight.shape[2:]
    strides, dilations = _or_ones(strides, len(kernel)), _or_ones(dilations, len(kernel))
    reach = _reach(kernel, dilations)
    full = (np.array(x.shape[2:]) - 1) * strides + reach
    if output_shape is not None:
        sizes = ints(output_shape)[2:]
    elif pad_type == "same":
        sizes = ints(np.multiply(x.shape[2:], strides))
    else:
        sizes = ints(full - np.sum(_margins(full.tolist(), reach, strides, pad_type, pad), 1))
    spread = np.zeros((len(x), weight.shape[1] * int(groups), *full))
    for place, target in _taps(spread, kernel, strides, dilations):
        matrices = weight[(..., *place)].reshape(int(groups), -1, weight.shape[1])
        target += _mixed(matrices.swapaxes(1, 2), x)
    starts = [before for before, _ in _margins(sizes, reach, strides, pad_type, pad)]
    spread = _padded(spread, [(0, size) for size in sizes])
    window = (slice(start, start + size) for start, size in zip(starts, sizes, strict=True))
    return spread[(..., *window)] + per_channel(bias, x)


def _pooled(
    x: Any, filler: float, kernel_sizes: Any, strides: Any, pad_type: str, pad: Any, ceil_mode: Any
) -> Any:
    """The elements of each window, along a new first axis."""
    kernel = ints(kernel_sizes)
    strides = _or_ones(strides, len(kernel))
    padded = _padded(x, _margins(x.shape[2:], kernel, strides, pad_type, pad), filler)
    whole = not np.any((np.array(padded.shape[2:]) - kernel) % strides)
    documented(whole or not ceil_mode, "with a window that ceil_mode pushes past the padding")
    return np.stack([met for _, met in _taps(padded, kernel, strides, [1] * len(kernel))])


@op
def max_pool(
    x: Any,
    kernel_sizes: Any,
    strides: Any = None,
    pad_type: str = "valid",
    pad: Any = None,
    ceil_mode: Any = False,
) -> Any:
    return _pooled(x, -np.inf, kernel_sizes, strides, pad_type, pad, ceil_mode).max(0)


@op
def avg_pool(
    x: Any,
    kernel_sizes: Any,
    strides: Any = None,
    pad_type: str = "valid",
    pad: Any = None,
    exclude_padding_from_average: Any = False,
    ceil_mode: Any = False,
) -> Any:
    layout = (kernel_sizes, strides, pad_type, pad, ceil_mode)
    counts = _pooled(np.ones_like(x[:1, :1]), 0 if exclude_padding_from_average else 1, *layout)
    return _pooled(x, 0, *layout).sum(0) / counts.sum(0)
