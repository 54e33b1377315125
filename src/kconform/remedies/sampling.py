"""Remedies for ops that read an image at other places: patches, crops and warps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.remedies.constants import constant
from kconform.remedies.replay import OldOp
from kconform.remedies.rules import rewrites, size


@rewrites("patches_by_gather", "ExtractImagePatches")
def patches(node: OldOp, x: Any) -> Any:
    """Cut out patches with a gather on each axis. No tensor exceeds Core ML's five axes."""
    kernel = node.attr("ksizes")[1:3]
    counts = []
    for axis in (1, 2):
        width, stride, rate = (node.attr(name)[axis] for name in ("ksizes", "strides", "rates"))
        length, reach = size(x, axis), (width - 1) * rate + 1
        most, steps = (tf.maximum, tf.range) if tf.is_tensor(length) else (max, np.arange)
        if node.attr("padding") == "SAME":
            count = (length + stride - 1) // stride
            added = most((count - 1) * stride + reach - length, 0)
            ends = [added // 2, added - added // 2]
            x = tf.pad(x, [ends if each == axis else [0, 0] for each in range(4)])
        else:
            count = most(length - reach + stride, 0) // stride
        starts = tf.cast(steps(count), tf.int32) * stride
        x = tf.gather(x, tf.reshape(starts[:, None] + tf.range(width) * rate, [-1]), axis=axis)
        counts.append(count)
    batch, row = size(x, 0), kernel[1] * size(x, 3)
    x = tf.reshape(x, [batch, counts[0], kernel[0], counts[1], row])
    return tf.reshape(tf.transpose(x, [0, 1, 3, 2, 4]), [batch, *counts, kernel[0] * row])


@rewrites("crop_by_gather", "CropAndResize")
def crop(node: OldOp, images: Any, boxes: Any, owners: Any, new_size: Any) -> Any:
    """Find each pixel's source as TensorFlow's kernel does, and gather its neighbours."""
    known = constant(new_size)
    if images.dtype != tf.float32 or known is None:
        return None
    height, width, channels = (size(images, axis) for axis in (1, 2, 3))
    top, left, bottom, right = tf.split(boxes, 4, 1)
    y = tf.expand_dims(_spread(top, bottom, height, int(known[0])), 2)
    x = tf.expand_dims(_spread(left, right, width, int(known[1])), 1)
    inside = tf.equal(_clamped(y, height), y) & tf.equal(_clamped(x, width), x)
    y, x = _clamped(y, height), _clamped(x, width)
    pixels, firsts = tf.reshape(images, [-1, channels]), tf.reshape(owners, [-1, 1, 1]) * height

    def read(row: Any, column: Any) -> Any:
        places = (firsts + tf.cast(row, tf.int32)) * width + tf.cast(column, tf.int32)
        return tf.gather(pixels, places)

    def between(place: Any, at: Callable[[Any], Any]) -> Any:
        low = tf.floor(place)
        first = at(low)
        return first + (at(tf.math.ceil(place)) - first) * tf.expand_dims(place - low, 3)

    if node.attr("method") == "nearest":
        found = read(_rounded(y), _rounded(x))
    else:
        found = between(y, lambda row: between(x, lambda column: read(row, column)))
    return tf.where(tf.expand_dims(inside, 3), found, node.attr("extrapolation_value"))


def _spread(start: Any, end: Any, length: Any, count: int) -> Any:
    """Return `count` even places from `start` to `end`, which are shares of an axis' length."""
    last = tf.cast(length - 1, tf.float32)
    if count == 1:
        return 0.5 * (start + end) * last
    return start * last + tf.range(count, dtype=tf.float32) * ((end - start) * last / (count - 1))


@rewrites("warp_by_gather", "ImageProjectiveTransformV3")
def warp(node: OldOp, images: Any, transforms: Any, new_size: Any, fill: Any) -> Any:
    """Find each pixel's source as TensorFlow's kernel does, and gather its neighbours."""
    if images.dtype != tf.float32:
        return None
    known = constant(new_size)
    rows, columns = tf.unstack(new_size, 2) if known is None else known.tolist()
    batch, height, width, channels = (size(images, axis) for axis in range(4))
    # All eight entries of a transform are multiplied at once. One by one, LiteRT would fold a
    # product with zero into a tensor of the wrong shape.
    entries = tf.expand_dims(transforms, 2)
    by_row = tf.split(entries * tf.cast(tf.range(rows), tf.float32), 8, 1)
    by_column = tf.split(entries * tf.cast(tf.range(columns), tf.float32), 8, 1)
    shifts = tf.split(entries, 8, 1)

    def combined(first: int, shift: Any) -> Any:
        return by_column[first] + tf.transpose(by_row[first + 1], [0, 2, 1]) + shift

    projection = combined(6, 1.0)
    defined = tf.not_equal(projection, 0.0)
    divisor = projection + (1 - tf.cast(defined, tf.float32))
    mode = node.attr("fill_mode")
    x = _mapped(combined(0, shifts[2]) / divisor, tf.cast(width, tf.float32), mode)
    y = _mapped(combined(3, shifts[5]) / divisor, tf.cast(height, tf.float32), mode)
    # The fill value is row 0, which every position outside the image then reads.
    pixels = tf.concat([tf.fill([1, channels], fill), tf.reshape(images, [-1, channels])], 0)
    firsts = tf.range(batch)[:, None, None] * height

    def read(row: Any, column: Any) -> Any:
        near = [_clamped(row, height), _clamped(column, width)]
        inside = tf.equal(near[0], row) & tf.equal(near[1], column) & defined
        places = (firsts + tf.cast(near[0], tf.int32)) * width + tf.cast(near[1], tf.int32)
        return tf.gather(pixels, (places + 1) * tf.cast(inside, tf.int32))

    if node.attr("interpolation") == "NEAREST":
        return read(_rounded(y), _rounded(x))
    top, left = tf.floor(y), tf.floor(x)
    upper, lower = (
        (left + 1 - x)[..., None] * read(row, left) + (x - left)[..., None] * read(row, left + 1)
        for row in (top, top + 1)
    )
    return (top + 1 - y)[..., None] * upper + (y - top)[..., None] * lower


def _clamped(place: Any, length: Any) -> Any:
    return tf.minimum(tf.maximum(place, 0.0), tf.cast(length, tf.float32) - 1)


def _rounded(place: Any) -> Any:
    """Round to the nearest whole number, with halves going away from zero."""
    whole = tf.floor(tf.abs(place))
    return tf.sign(place) * (whole + tf.cast(tf.abs(place) - whole >= 0.5, tf.float32))


def _mapped(place: Any, length: Any, mode: str) -> Any:
    """Bring a place that lies outside the image back into it, as the fill mode asks."""
    if mode == "CONSTANT":
        return place
    before, after = place, place
    if mode == "REFLECT":
        period = 2 * length
        before = place + period * tf.floor(-place / period)
        before = tf.where(before < -length, before + period, -before - 1)
        after = place - period * tf.floor(place / period)
        after = tf.where(after >= length, period - after - 1, after)
    elif mode == "WRAP":
        last = tf.maximum(length - 1, 1.0)
        before = place + length * (tf.floor(-place / last) + 1)
        after = place - length * tf.floor(place / last)
    return _clamped(tf.where(place < 0, before, tf.where(place > length - 1, after, place)), length)
