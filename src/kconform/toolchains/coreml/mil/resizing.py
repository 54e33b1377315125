"""Resizing, and moving blocks between the spatial axes and the channels or the batch."""

from __future__ import annotations

from typing import Any

import numpy as np

from kconform.toolchains.coreml.mil.movement import ints
from kconform.toolchains.coreml.mil.semantics import documented, op, valid


def _grid(old: int, new: int, mode: str) -> Any:
    """Where each sample lies on the old axis."""
    steps = np.arange(new)
    if mode == "UNALIGN_CORNERS":
        return (steps + 0.5) * old / new - 0.5
    if mode == "OFFSET_CORNERS":
        return (steps + 0.5) * max(1, old - 1) / new
    if mode == "DEFAULT":
        return steps * old / new
    if new == 1 and mode == "ALIGN_CORNERS":
        return np.array([(old - 1) / 2])
    return steps * (old - 1) / max(1, new - 1)


@op
def resize_bilinear(
    x: Any, target_size_height: Any = 1, target_size_width: Any = 1, sampling_mode: str = "DEFAULT"
) -> Any:
    for axis, new in ((-2, int(target_size_height)), (-1, int(target_size_width))):
        old = x.shape[axis]
        grid = np.clip(_grid(old, new, sampling_mode), 0, old - 1)
        low, high = (np.take(x, side(grid).astype(int), axis) for side in (np.floor, np.ceil))
        x = low + (high - low) * (grid % 1).reshape((-1,) + (1,) * (-1 - axis))
    return x


@op
def affine(
    x: Any,
    transform_matrix: Any,
    output_height: Any,
    output_width: Any,
    sampling_mode: str,
    padding_mode: str,
    padding_value: Any,
    coordinates_mode: str,
    align_corners: Any,
) -> Any:
    modes = (sampling_mode, padding_mode, coordinates_mode)
    valid(modes == ("bilinear", "constant", "normalized_minus_one_to_one"), f"the modes {modes}")
    valid(align_corners and not padding_value, "unaligned corners, or a padding other than 0")
    rows, columns = int(output_height), int(output_width)
    documented(min(rows, columns) > 1, "with an output of one row or column")
    down, across = np.linspace(-1, 1, rows)[:, None], np.linspace(-1, 1, columns)
    matrix = transform_matrix.T[..., None, None]
    neighbours = []
    for (a, b, shift), old in ((matrix[3:], x.shape[2]), (matrix[:3], x.shape[3])):
        place = (a * across + b * down + shift + 1) / 2 * (old - 1)
        low = np.floor(place)
        # Whatever lies outside is read from the zeros that are put around the image.
        first, second = (np.clip(each, -1, old).astype(int) + 1 for each in (low, low + 1))
        neighbours.append([(first, low + 1 - place), (second, place - low)])
    padded = np.pad(x.transpose(0, 2, 3, 1), [(0, 0), (1, 1), (1, 1), (0, 0)])
    images = np.arange(len(x))[:, None, None]
    shares = [
        padded[images, row, column] * (row_share * column_share)[..., None]
        for row, row_share in neighbours[0]
        for column, column_share in neighbours[1]
    ]
    return np.sum(shares, 0).transpose(0, 3, 1, 2)


def _scaled(size: int, factor: Any) -> int:
    # The factor is a float32, and so is the product that the op rounds down.
    return int(np.float32(size) * np.float32(factor))


@op
def upsample_bilinear(
    x: Any,
    scale_factor_height: Any = 1,
    scale_factor_width: Any = 1,
    align_corners: Any = True,
    half_pixel_centers: Any = None,
) -> Any:
    mode = "STRICT_ALIGN_CORNERS" if align_corners else "UNALIGN_CORNERS"
    if not align_corners and half_pixel_centers is not None and not half_pixel_centers:
        mode = "DEFAULT"
    sizes = _scaled(x.shape[-2], scale_factor_height), _scaled(x.shape[-1], scale_factor_width)
    return resize_bilinear(x, *sizes, mode)


@op
def upsample_nearest_neighbor(
    x: Any, scale_factor_height: Any = 1, scale_factor_width: Any = 1
) -> Any:
    sizes = _scaled(x.shape[-2], scale_factor_height), _scaled(x.shape[-1], scale_factor_width)
    return resize_nearest_neighbor(x, *sizes)


@op
def resize_nearest_neighbor(x: Any, target_size_height: Any, target_size_width: Any) -> Any:
    for axis, new in ((-2, int(target_size_height)), (-1, int(target_size_width))):
        documented(new % x.shape[axis] == 0, "with a factor that is no whole number")
        x = np.repeat(x, new // x.shape[axis], axis)
    return x


@op
def depth_to_space(x: Any, block_size: Any) -> Any:
    (n, c, h, w), b = x.shape, int(block_size)
    blocks = x.reshape(n, b, b, c // b**2, h, w)
    return blocks.transpose(0, 3, 4, 1, 5, 2).reshape(n, c // b**2, h * b, w * b)


@op
def space_to_depth(x: Any, block_size: Any) -> Any:
    (n, c, h, w), b = x.shape, int(block_size)
    blocks = x.reshape(n, c, h // b, b, w // b, b)
    return blocks.transpose(0, 3, 5, 1, 2, 4).reshape(n, c * b**2, h // b, w // b)


@op
def pixel_shuffle(x: Any, upscale_factor: Any) -> Any:
    (n, c, h, w), b = x.shape, int(upscale_factor)
    blocks = x.reshape(n, c // b**2, b, b, h, w)
    return blocks.transpose(0, 1, 4, 2, 5, 3).reshape(n, c // b**2, h * b, w * b)


@op
def pixel_unshuffle(x: Any, downscale_factor: Any) -> Any:
    (n, c, h, w), b = x.shape, int(downscale_factor)
    blocks = x.reshape(n, c, h // b, b, w // b, b)
    return blocks.transpose(0, 1, 3, 5, 2, 4).reshape(n, c * b**2, h // b, w // b)


@op
def space_to_batch(x: Any, block_shape: Any, paddings: Any) -> Any:
    padded = np.pad(x, [(0, 0), (0, 0), *paddings.tolist()])
    (n, c, h, w), (a, b) = padded.shape, ints(block_shape)
    valid(h % a == 0 == w % b, f"blocks of {a} by {b} do not fill {padded.shape}")
    blocks = padded.reshape(n, c, h // a, a, w // b, b)
    return blocks.transpose(3, 5, 0, 1, 2, 4).reshape(n * a * b, c, h // a, w // b)


@op
def batch_to_space(x: Any, block_shape: Any, crops: Any) -> Any:
    (n, c, h, w), (a, b) = x.shape, ints(block_shape)
    valid(n % (a * b) == 0, f"a batch of {n} holds no whole blocks of {a} by {b}")
    blocks = x.reshape(a, b, n // (a * b), c, h, w)
    whole = blocks.transpose(2, 3, 4, 0, 5, 1).reshape(n // (a * b), c, h * a, w * b)
    top, bottom, left, right = ints(crops)
    return whole[..., top : h * a - bottom, left : w * b - right]
