"""Reads a folder of images as the samples of a model with one input."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.core.errors import InputError
from kconform.core.files import images_in
from kconform.judge.evidence import Array, Feed, Slot
from kconform.worker.model.ranges import Domain, Range, overlap
from kconform.worker.server import progress

_MOST_BYTES = 2**30
_CHANNELS = (1, 3, 4)
_PIXELS = (0, 255)


def from_folder(folder: str, slots: Sequence[Slot], ranges: Domain, converter: Any = None) -> Feed:
    """Return the folder's images as a feed, resized as `image_dataset_from_directory` does.

    If there is a KerasHub `converter`, it resizes and scales them first. A subclassed model has no
    slots, and gets RGB images in the size of the first.
    """
    shape = tuple(slots[0].shape or ()) if slots else (None, None, None, 3)
    channels_last = len(shape) == 4 and shape[3] in _CHANNELS
    channels_first = len(shape) == 4 and shape[1] in _CHANNELS and not channels_last
    if len(slots) > 1 or not (channels_first or channels_last or len(shape) == 3):
        taken = {slot.label: slot.shape for slot in slots}
        raise InputError(f"{folder} gives one input of images, but the model takes {taken}")
    channel_axis = 1 if channels_first else 3
    channels = 1 if len(shape) == 3 else shape[channel_axis]
    paths = images_in(Path(folder))
    own = _decoded(paths[0], channels).shape
    size = [n or own[axis] for axis, n in enumerate(shape[2:] if channels_first else shape[1:3])]
    low, high = pixel_range(ranges)
    dtype = np.dtype(np.uint8 if (low, high) == _PIXELS and not converter else np.float32)
    full = (len(paths), *size, channels or 3)
    if (needed := math.prod(full) * dtype.itemsize) > _MOST_BYTES:
        raise InputError(
            f"{folder} gives {needed >> 20} MiB of pixels, and the limit is {_MOST_BYTES >> 30} "
            "GiB; give fewer images, or a smaller size with --shape"
        )
    images = np.empty(full, dtype)
    for number, path in enumerate(paths):
        progress()
        pixels = _decoded(path, channels)
        if converter:
            images[number] = tf.image.resize(converter(pixels.astype(np.float32)), size)
        else:
            images[number] = low + np.round(tf.image.resize(pixels, size)) * ((high - low) / 255)
    images = images[..., 0] if len(shape) == 3 else images
    return {"arr_0": images.transpose(0, 3, 1, 2) if channels_first else images}


def pixel_range(ranges: Domain) -> Range:
    """Return the values of black and white: 0 and 255, unless `--range` rules those out."""
    narrower = (each for each in ranges.values() if overlap(each, _PIXELS) != _PIXELS)
    return next(narrower, _PIXELS)


def _decoded(path: Path, channels: int | None) -> Array:
    try:
        # Not every decoder gives every number of channels, but each gives RGB.
        wanted = 4 if channels == 4 else 3
        image = tf.io.decode_image(path.read_bytes(), wanted, expand_animations=False)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except tf.errors.InvalidArgumentError:
        raise InputError(f"{path} is damaged, or is no JPEG, PNG, BMP or GIF image") from None
    return np.array(tf.image.rgb_to_grayscale(image) if channels == 1 else image)
