"""The twin of a quantized artifact: the same graph in floats, with its rounding made adjustable."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kconform.judge.evidence import Array, NotJudged

#: A twin with more quantized weights than this is large.
LARGE = 2**20


@dataclass(frozen=True)
class Weight:
    """A quantized constant, as the floats that it stands for."""

    name: str
    values: Array
    #: The distance between its levels. It broadcasts to the values.
    step: Array


@dataclass(frozen=True)
class Activation:
    """A computed tensor that the artifact rounds to multiples of `step`, and clips."""

    name: str
    step: Any
    low: Any = -np.inf
    high: Any = np.inf
    is_input: bool = False
    #: Whether its op dictates its range, as a softmax does, so that calibration does not set it.
    fixed: bool = False
    #: The names of the ops that read it.
    readers: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, name: str, scale: Any, zero_point: Any, levels: tuple[int, int], is_input: bool = False
    ) -> Activation:
        low, high = ((level - np.asarray(zero_point, np.float64)) * scale for level in levels)
        return cls(name, scale, low, high, is_input)

    @property
    def dynamic(self) -> bool:
        """Whether the runtime chooses its scale in each call, so that nothing is clipped."""
        return bool(np.isinf(self.high).all())

    def past(self, values: Array, upper: bool) -> Array:
        """Return a mask of the values that lie more than a step beyond one end of the range."""
        return np.asarray((values - self.high if upper else self.low - values) > self.step)


class Grid(NamedTuple):
    """How the twin rounds an activation: `clip(round(x / step) * step + offset, low, high)`."""

    step: Any
    offset: Any
    low: Any
    high: Any


#: Takes an array for each of the artifact's inputs, and returns one for each of its outputs.
Run = Callable[[Sequence[Array]], Sequence[Array]]
#: Takes values for the weights, a grid of arrays for each activation, and whether to tap. It
#: returns a Run, which is valid until the next load. A tapped run returns the activations before
#: their rounding, with an empty array for one inside a loop or a branch.
Load = Callable[[Sequence[Array], Sequence[Grid], bool], Run]


@dataclass(frozen=True)
class Twin:
    weights: Sequence[Weight]
    activations: Sequence[Activation]
    load: Load

    @property
    def is_large(self) -> bool:
        """Whether its runs take so long that they must be few."""
        return is_large(self.weights)


def is_large(weights: Sequence[Weight]) -> bool:
    return sum(weight.values.size for weight in weights) > LARGE


def _bits(dtype: str) -> int:
    if not (match := re.fullmatch(r"u?int(\d+)", dtype)):
        raise NotJudged(f"no allowance: a tensor is quantized to {dtype}, which is no integer type")
    return int(match[1])


def levels_of(dtype: str) -> tuple[int, int]:
    """Return the least and the greatest value of an integer dtype, such as `int4`."""
    count = 2 ** _bits(dtype)
    return (0, count - 1) if dtype.startswith("u") else (-count // 2, count // 2 - 1)


def unpacked(data: bytes, dtype: str, shape: Sequence[int]) -> Array:
    """Return the integers in `data` as an array.

    Every format packs integers of less than a byte from the least significant bit on.
    """
    bits, count = _bits(dtype), math.prod(shape)
    if bits >= 8:
        return np.frombuffer(data, dtype, count).reshape(shape)
    stream = np.unpackbits(np.frombuffer(data, np.uint8), count=count * bits, bitorder="little")
    levels = np.packbits(stream.reshape(count, bits), axis=1, bitorder="little").reshape(shape)
    if dtype.startswith("u"):
        return levels
    # Shifting to the top of the byte and back extends the sign.
    spare = 8 - bits
    return (levels << spare).view(np.int8) >> spare


def along(values: Array, axis: int, shape: Sequence[int], block: int = 0) -> Array:
    """Return scales or zero points in a form that broadcasts to a tensor of this shape.

    There may be one for the whole tensor, one for each channel on `axis`, or one for each block of
    channels.
    """
    if values.size == 1:
        return values.reshape(())
    if block:
        return np.take(values, np.arange(shape[axis]) // block, axis)
    return values.reshape([-1 if n == axis % len(shape) else 1 for n in range(len(shape))])


def from_levels(levels: Array, scale: Any, zero_point: Any) -> Array:
    return np.asarray((levels.astype(np.float64) - zero_point) * scale, np.float32)


def dequantized(name: str, levels: Array, scale: Any, zero_point: Any) -> Weight:
    values = from_levels(levels, scale, zero_point)
    step = np.array(np.abs(scale), np.float32)
    # A tensor or a channel of zeros is kept exactly, and gets a scale of 1 for want of a range.
    axes = tuple(n for n in range(values.ndim) if not step.ndim or step.shape[n] == 1)
    unused = (step == 1) & ~values.any(axis=axes, keepdims=bool(step.ndim))
    return Weight(name, values, np.where(unused, np.float32(0), step))
