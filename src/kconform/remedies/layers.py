"""Remedies that replace the call of a Keras layer, which goes wrong while Keras traces it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from kconform.remedies.rules import replaces, size, sizes


@replaces("enlarge_small_images", "CenterCrop")
def center_crop(
    layer: Any, call: Callable[..., Any], images: Any, *args: Any, **kwargs: Any
) -> Any:
    """Cut out the middle of an image of dynamic size, and resize that to the layer's size.

    Keras enlarges the middle of an image that is too small, but only if it knows the image's size.
    For an image that is large enough, the resize changes nothing.
    """
    first = layer.data_format == "channels_first"
    spatial = slice(-2, None) if first else slice(-3, -1)
    if not tf.is_tensor(images) or None not in images.shape[spatial]:
        return call(images, *args, **kwargs)
    if layer.compute_dtype == "float64":
        raise ValueError("TensorFlow resizes in float32, which would round every float64 image")
    single = images.shape.rank == 3
    x = tf.cast(images[None] if single else images, layer.compute_dtype)
    if first:
        x = tf.transpose(x, [0, 2, 3, 1])
    wanted, given = (layer.height, layer.width), (size(x, 1), size(x, 2))
    small = tf.cast(tf.less(given[0], wanted[0]) | tf.less(given[1], wanted[1]), tf.int32)
    for this, other in ((0, 1), (1, 0)):
        in_proportion = given[other] * wanted[this] // wanted[other]
        length = tf.maximum(tf.minimum(given[this], in_proportion), 1)
        length = small * length + (1 - small) * wanted[this]
        x = tf.gather(x, (given[this] - length) // 2 + tf.range(length), axis=1 + this)
    x = tf.cast(tf.image.resize(x, wanted), layer.compute_dtype)
    if first:
        x = tf.transpose(x, [0, 3, 1, 2])
    return x[0] if single else x


@replaces("unrolled_steps", "LSTM")
@replaces("unrolled_steps", "GRU")
@replaces("unrolled_steps", "SimpleRNN")
@replaces("unrolled_steps", "RNN")
def unrolled(
    layer: Any, call: Callable[..., Any], sequences: Any, *args: Any, **kwargs: Any
) -> Any:
    """Call a recurrent layer unrolled. If its number of steps is dynamic, it keeps its loop."""
    before = layer.unroll
    layer.unroll = tf.nest.flatten(sequences)[0].shape[1] is not None
    try:
        return call(sequences, *args, **kwargs)
    finally:
        layer.unroll = before


@replaces("steps_as_rows", "TimeDistributed")
def time_distributed(
    layer: Any, call: Callable[..., Any], inputs: Any, training: Any = None, mask: Any = None
) -> Any:
    """Call the inner layer once, with each step of each row as a row of its own."""
    if inputs.shape[1] is not None:
        return call(inputs, training=training, mask=mask)

    def as_rows(x: Any) -> Any:
        return tf.reshape(x, [-1, *sizes(x)[2:]])

    inner = layer.layer
    arguments = {}
    if inner._call_has_mask_arg and mask is not None:
        arguments["mask"] = as_rows(mask)
    if inner._call_has_training_arg:
        arguments["training"] = training
    rows = inner.call(as_rows(inputs), **arguments)
    return tf.reshape(rows, [*sizes(inputs)[:2], *sizes(rows)[1:]])
