"""Remedies for convolutions, pooling and resizing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.remedies.constants import constant
from kconform.remedies.movement import take
from kconform.remedies.replay import OldOp
from kconform.remedies.rules import ones_where, rewrites, size, sizes
from kconform.remedies.trace import CALLS, bodies

_CONVOLUTIONS = ("Conv2D", "Conv3D", "DepthwiseConv2dNative")
_TRANSPOSED = ("Conv2DBackpropInput", "Conv3DBackpropInputV2")


def _channels_first(node: OldOp) -> bool:
    return bool(node.attr("data_format").startswith("NC"))


def _to_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def _to_first(x: Any, rank: int) -> Any:
    return tf.transpose(x, [0, rank - 1, *range(1, rank - 1)])


def _spatial(node: OldOp, name: str) -> list[int]:
    """Return the entries of an attribute, such as the strides, that are for the spatial axes."""
    values: list[int] = node.attr(name)
    return values[2:] if _channels_first(node) else values[1:-1]


def _convolve_channels_last(node: OldOp, **arguments: Any) -> Any:
    """Call the node's kind of convolution with channels last, keeping its other settings."""
    attrs = {name: [1, *_spatial(node, name), 1] for name in ("strides", "dilations")}
    convolve = getattr(tf.raw_ops, node.op.type)
    return convolve(padding=node.attr("padding"), **attrs, **arguments)


@rewrites("channels_last", "BiasAdd")
def bias(node: OldOp, x: Any, values: Any) -> Any:
    if not _channels_first(node) or (rank := x.shape.rank) is None:
        return None
    return _to_first(tf.nn.bias_add(tf.transpose(x, _to_last(rank)), values), rank)


@rewrites("channels_last", *_CONVOLUTIONS)
@rewrites("inline_calls", *_CONVOLUTIONS)
def convolution(node: OldOp, x: Any, kernel: Any) -> Any:
    """Transpose a channels-first convolution to channels-last, and its result back.

    `inline_calls` needs this too: TensorFlow's CPU kernels take a channels-first convolution only
    inside a compiled call.
    """
    if not _channels_first(node) or node.attr("padding") == "EXPLICIT":
        return None
    rank = kernel.shape.rank
    return _to_first(
        _convolve_channels_last(node, input=tf.transpose(x, _to_last(rank)), filter=kernel), rank
    )


@rewrites("channels_last", *_TRANSPOSED)
def transposed(node: OldOp, shape: Any, kernel: Any, x: Any) -> Any:
    if not _channels_first(node) or node.attr("padding") == "EXPLICIT":
        return None
    order = _to_last(kernel.shape.rank)
    known, parts = node.result.shape, tf.unstack(shape)
    shape = tf.stack([parts[axis] if known[axis] is None else known[axis] for axis in order])
    made = _convolve_channels_last(
        node, input_sizes=shape, filter=kernel, out_backprop=tf.transpose(x, order)
    )
    return _to_first(made, len(order))


@rewrites("channels_last", "SpaceToBatchND", "BatchToSpaceND")
def dilation(node: OldOp, x: Any, blocks: Any, margins: Any) -> Any:
    """Transpose the ops around a dilated channels-first convolution to channels-last.

    In these ops, TensorFlow treats leading channels as a spatial axis with a block size of 1.
    """
    known, rank = constant(blocks), x.shape.rank
    if known is None or rank is None or len(known) != rank - 1 or known[0] != 1:
        return None
    first = constant(margins[0])
    if first is not None and first.any():
        return None
    last = tf.transpose(x, _to_last(rank))
    made = _to_first(node.again(last, tf.constant(known[1:]), margins[1:])[0], rank)
    made.set_shape([None, x.shape[1], *[None] * (rank - 2)])
    return made


@rewrites("inline_calls", *CALLS)
def call(node: OldOp, *operands: Any) -> Any:
    return node.replay.run(bodies(node.op)[0], operands)


@rewrites("convolve_each_group", "Conv2D", "Conv3D")
def grouped(node: OldOp, x: Any, kernel: Any) -> Any:
    if _channels_first(node) or x.shape[-1] is None:
        return None
    groups = x.shape[-1] // kernel.shape[-2]
    if groups == 1:
        return None
    pairs = zip(tf.split(x, groups, -1), tf.split(kernel, groups, -1), strict=True)
    parts = [node.again(*pair)[0] for pair in pairs]
    return tf.concat(parts, -1)


@rewrites("zeros_if_empty", *_TRANSPOSED)
def zeros_if_empty(node: OldOp, shape: Any, kernel: Any, x: Any) -> Any:
    """An empty input still gives the kernel's overhang, which a runtime may leave unwritten."""
    [result] = node.again(shape, kernel, x)
    return tf.where(tf.size(x) > 0, result, tf.zeros((), result.dtype))


@rewrites("transposed_by_convolution", *_TRANSPOSED)
def spread_and_convolve(node: OldOp, shape: Any, kernel: Any, x: Any) -> Any:
    """Put each input element at its stride, with zeros between, and apply the mirrored kernel."""
    rank, first = kernel.shape.rank, _channels_first(node)
    wanted = [shape[axis] if n is None else n for axis, n in enumerate(node.result.shape)]
    if first:
        x = tf.transpose(x, _to_last(rank))
    if node.attr("padding") == "EXPLICIT" or max(node.attr("dilations")) > 1:
        return None
    axes = zip(
        wanted[2:] if first else wanted[1:-1],
        kernel.shape[:-2],
        _spatial(node, "strides"),
        strict=True,
    )
    for axis, (length, width, stride) in enumerate(axes, 1):
        count = size(x, axis)
        padding = tf.maximum((count - 1) * stride + width - length, 0)
        lost = padding // 2 if node.attr("padding") == "SAME" else 0
        # Counted from `width` strides before the first element, so that no quotient is negative.
        places = tf.range(length + width - 1) + (width * stride - width + 1 + lost)
        rows = places // stride - width
        fed = tf.cast(tf.equal(places % stride, 0) & (rows >= 0) & (rows < count), tf.int32)
        rows = fed * rows + (1 - fed) * count
        zero = [[0, int(each == axis)] for each in range(rank)]
        padded = tf.pad(x, zero)
        known = constant(rows)
        x = take(padded, rows if known is None else known, axis)
        kernel = take(kernel, np.arange(width)[::-1], axis - 1)
    mirrored = tf.transpose(kernel, [*range(rank - 2), rank - 1, rank - 2])
    convolve = tf.nn.conv2d if rank == 4 else tf.nn.conv3d
    made = convolve(x, mirrored, [1] * rank, "VALID")
    return _to_first(made, rank) if first else made


@rewrites("lrn_by_hand", "LRN")
def local_response(node: OldOp, x: Any) -> Any:
    radius, count = node.attr("depth_radius"), size(x, 3)
    squares = tf.pad(x * x, [[0, 0]] * 3 + [[radius, radius]])
    total = sum(take(squares, start + tf.range(count), 3) for start in range(2 * radius + 1))
    return x * (node.attr("bias") + node.attr("alpha") * total) ** -node.attr("beta")


@rewrites("pool_in_two_passes", "MaxPool3D", "AvgPool3D")
def pool(node: OldOp, x: Any) -> Any:
    """Pool over height and width, with the depth folded into the batch, and then over the depth."""
    if _channels_first(node) or not x.shape[1:].is_fully_defined():
        return None
    plane = tf.nn.max_pool2d if node.op.type == "MaxPool3D" else tf.nn.avg_pool2d
    window = _spatial(node, "ksize")
    strides = _spatial(node, "strides")
    padding = node.attr("padding")
    x = plane(tf.reshape(x, [-1, *x.shape[2:]]), window[1:], strides[1:], padding)
    _, height, width, channels = x.shape
    x = tf.reshape(x, [-1, node.op.inputs[0].shape[1], height * width, channels])
    x = plane(x, [window[0], 1], [strides[0], 1], padding)
    return tf.reshape(x, [-1, x.shape[1], height, width, channels])


def _weights(node: OldOp, x: Any, settings: Sequence[Any]) -> list[Any] | None:
    """Return a resize's matrices for height and width, or None if its sizes are not fixed.

    A matrix says how much of each old position goes into each new one. It is measured by running
    TensorFlow's own kernel on an image that has one channel for each position.
    """
    values = [constant(each) for each in settings]
    if any(value is None for value in values) or not x.shape[1:3].is_fully_defined():
        return None
    height, width = x.shape[1:3]
    probes = (np.eye(height)[None, :, None, :], np.eye(width)[None, None, :, :])

    def resized(probe: Any) -> Any:
        image = tf.constant(np.broadcast_to(probe, (1, height, width, probe.shape[-1])), x.dtype)
        return node.again(image, *map(tf.constant, values))[0][0]

    with tf.init_scope():
        made = tf.function(lambda: list(map(resized, probes)), autograph=False)()
    rows, columns = map(np.array, made)
    return [rows[:, rows.shape[1] // 2], columns[len(columns) // 2]]


@rewrites(
    "resize_by_matrices",
    "ResizeBicubic",
    "ResizeBilinear",
    "ResizeNearestNeighbor",
    "ScaleAndTranslate",
)
def resize(node: OldOp, x: Any, *settings: Any) -> Any:
    if x.dtype != tf.float32 or (weights := _weights(node, x, settings)) is None:
        return None
    for matrix in weights:
        x = tf.transpose(x, [0, 2, 3, 1])
        kept = sizes(x)[:-1]
        x = tf.reshape(tf.reshape(x, [-1, matrix.shape[1]]) @ matrix.T, [*kept, len(matrix)])
    return tf.transpose(x, [0, 2, 3, 1])


@rewrites("nearest_by_gather", "ResizeNearestNeighbor")
def nearest(node: OldOp, x: Any, new_size: Any) -> Any:
    """Gather the positions that TensorFlow's kernel picks, with the same roundings in float32."""
    if (weights := _weights(node, x, [new_size])) is not None:
        return take(take(x, weights[0].argmax(1), 1), weights[1].argmax(1), 2)
    if node.attr("align_corners"):
        return None
    half = 0.5 if node.attr("half_pixel_centers") else 0.0
    for axis in (1, 2):
        old, new = tf.shape(x)[axis], new_size[axis - 1]
        scale = _rounded_quotient(tf.cast(old, tf.float32), tf.cast(new, tf.float32))
        places = tf.floor((tf.cast(tf.range(new), tf.float32) + half) * scale)
        x = take(x, tf.minimum(tf.cast(places, tf.int32), old - 1), axis)
    return x


def _rounded_quotient(old: Any, new: Any) -> Any:
    """Return old / new for two sizes, rounded once even if a runtime multiplies by a reciprocal.

    The leading bits come from a long division, whose steps are exact.
    """
    leading, rest = 0.0, old
    # The digits must fit into a float together, also where the quotient is large.
    fine = 2.0**8 - ones_where(old >= 256 * new, old) * (2.0**8 - 2.0**4)
    # Each step scales by the square of its root, which itself may not fit into a float16.
    for root in (2.0**3, fine):
        digits = tf.floor(rest / new * root * root) / root / root
        leading, rest = leading + digits, rest - digits * new
    return leading + rest / new


@rewrites("bilinear_by_gather", "ResizeBilinear")
def bilinear(node: OldOp, x: Any, new_size: Any) -> Any:
    """Blend each position's two neighbours along the width and then the height, like TensorFlow."""
    if x.dtype != tf.float32 or node.attr("align_corners"):
        return None
    half = 0.5 if node.attr("half_pixel_centers") else 0.0
    for axis in (2, 1):
        old, new = tf.cast(size(x, axis), x.dtype), new_size[axis - 1]
        places = (tf.cast(tf.range(new), x.dtype) + half) * (old / tf.cast(new, x.dtype)) - half
        ends = tf.maximum(tf.floor(places), 0.0), tf.minimum(tf.math.ceil(places), old - 1)
        lower, upper = (take(x, tf.cast(each, tf.int32), axis) for each in ends)
        x = lower + (upper - lower) * tf.reshape(places - tf.floor(places), [-1] + [1] * (3 - axis))
    return x


@rewrites("rgb_by_hand", "HSVToRGB")
def rgb(node: OldOp, x: Any) -> Any:
    """Each colour is a trapezoid over the six sixths of the hue, as in TensorFlow's kernel."""
    hue, saturation, value = tf.split(x, 3, -1)
    red, green, blue = (tf.abs(hue * 6 - centre) for centre in (3, 2, 4))
    pure = tf.clip_by_value(tf.concat([red - 1, 2 - green, 2 - blue], -1), 0, 1)
    return (1 - saturation + saturation * pure) * value


@rewrites("hsv_by_hand", "RGBToHSV")
def hsv(node: OldOp, x: Any) -> Any:
    red, green, blue = tf.split(x, 3, -1)
    value = tf.reduce_max(x, -1, keepdims=True)
    spread = value - tf.reduce_min(x, -1, keepdims=True)
    lit, coloured = ones_where(value > 0, x), ones_where(spread > 0, x)
    saturation = lit * spread / (lit * value + (1 - lit))
    sixth = 6 * (spread + (1 - coloured))
    others = tf.where(
        tf.equal(green, value), (blue - red) / sixth + 1 / 3, (red - green) / sixth + 2 / 3
    )
    hue = coloured * tf.where(tf.equal(red, value), (green - blue) / sixth, others)
    return tf.concat([hue + ones_where(hue < 0, x), saturation, value], -1)
