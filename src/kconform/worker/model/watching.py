"""Calls a function for each op that TensorFlow runs eagerly."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_callbacks


@contextlib.contextmanager
def watching(watch: Callable[[str, Any, Any, Any], None]) -> Iterator[None]:
    """Within this scope, call `watch` with each eager op's type, inputs, attributes and outputs."""

    def callback(
        op: str, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None
    ) -> None:
        if graph is None:
            # An op's fast path reports text, and its slow one bytes.
            watch(tf.compat.as_str(op), inputs, attrs, outputs)

    op_callbacks.add_op_callback(callback)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(callback)
