"""Tells whether a shorter input still holds each window of the model.

Where one does not fit, TensorFlow may raise no error. Its own kernels then give an empty result,
and oneDNN's convolutions give unset memory in the shape of their input.
"""

from __future__ import annotations

import math
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_callbacks

from kconform.judge.evidence import Feed
from kconform.worker.model.eager import EagerModel

_CONVOLUTIONS = ("Conv", "Conv2D", "Conv3D", "DepthwiseConv2dNative")


def fit(model: EagerModel, feed: Feed, shorter: Feed) -> bool:
    """Makes the model's first call with `shorter`. It must work with `feed`."""
    unset: list[str] = []

    def watch(
        op: str, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None
    ) -> None:
        # An op's fast path reports text, and its slow one bytes.
        kind = tf.compat.as_str(op) if graph is None else ""
        convolution = kind in _CONVOLUTIONS
        if (convolution or "Pool" in kind) and 0 in outputs[0].shape and 0 not in inputs[0].shape:
            unset.append(op)
        if convolution and ("VALID" in attrs or b"VALID" in attrs):
            x, kernel = inputs
            if math.prod(kernel.shape[:-2]) > 1 and outputs[0].shape == x.shape:
                unset.append(op)

    op_callbacks.add_op_callback(watch)
    try:
        results = model.outputs(shorter)
    finally:
        op_callbacks.remove_op_callback(watch)
    pairs = zip(model.outputs(feed) or (), results or (), strict=False)
    emptied = any(old.size and not new.size for old, new in pairs)
    return results is not None and not (unset or emptied)
