"""Keeps the reference on the CPU. Importing this hides the GPUs, unless the worker may use them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from kconform.core.toolchain import GPU_VARIABLE

tf.config.experimental.enable_tensor_float_32_execution(False)
if os.environ.get(GPU_VARIABLE) != "1":
    tf.config.set_visible_devices([], "GPU")


@contextlib.contextmanager
def on_cpu(model: Any) -> Iterator[None]:
    """Run the model on the CPU within this scope.

    If a GPU is visible, Keras gives RNNs to cuDNN whatever the device, so that is switched off too.
    """
    if not tf.config.get_visible_devices("GPU"):
        yield
        return
    rnns = {id(x): (x, x.use_cudnn) for x in model._flatten_layers() if hasattr(x, "use_cudnn")}
    try:
        for layer, _ in rnns.values():
            layer.use_cudnn = False
        with tf.device("CPU:0"):
            yield
    finally:
        for layer, setting in rnns.values():
            layer.use_cudnn = setting
