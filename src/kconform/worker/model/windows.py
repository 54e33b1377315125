"""Tells whether a shorter input still holds each window of the model.

Where one does not fit, TensorFlow may raise no error. Its own kernels then give an empty result,
and oneDNN's convolutions give unset memory in the shape of their input.
"""

from __future__ import annotations

import math
from typing import Any

from kconform.judge.evidence import Feed
from kconform.worker.model.eager import EagerModel
from kconform.worker.model.watching import watching

_CONVOLUTIONS = ("Conv", "Conv2D", "Conv3D", "DepthwiseConv2dNative")


def fit(model: EagerModel, feed: Feed, shorter: Feed) -> bool:
    """Return whether Keras takes `shorter`, and every convolution and pooling window fits in it.

    The model must work with `feed`. It must not have been called with `shorter` before, since a
    cached call runs no ops to watch.
    """
    unset: list[str] = []

    def watch(op: str, inputs: Any, attrs: Any, outputs: Any) -> None:
        convolution = op in _CONVOLUTIONS
        if (convolution or "Pool" in op) and 0 in outputs[0].shape and 0 not in inputs[0].shape:
            unset.append(op)
        if convolution and ("VALID" in attrs or b"VALID" in attrs):
            x, kernel = inputs
            if math.prod(kernel.shape[:-2]) > 1 and outputs[0].shape == x.shape:
                unset.append(op)

    with watching(watch):
        results = model.outputs(shorter)
    pairs = zip(model.outputs(feed) or (), results or (), strict=False)
    emptied = any(old.size and not new.size for old, new in pairs)
    return results is not None and not (unset or emptied)
