"""Remedies for a wrong fusion: they keep an optimizer from recognising the pattern."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from kconform.remedies.replay import OldOp
from kconform.remedies.rules import rewrites


@rewrites("unfused", "*")
def unfused(node: OldOp, *operands: Any) -> Any:
    """Pass each float result through min(x, abs(x)), which leaves its value as it is.

    Optimizers remove an identity, a sum with 0 and a product with 1, but they keep this.
    """
    if node.is_input or node.op.type == "Identity" or not node.op.outputs:
        return None
    results = node.again(*operands)
    return [_behind_a_barrier(x) if x.dtype.is_floating else x for x in results]


@rewrites("own_inputs", "Placeholder")
def own_input(node: OldOp, x: Any) -> Any:
    """Let only ops with 16-bit kernels read an input, since that quantizer changes its dtype."""
    return _behind_a_barrier(x) if x.dtype == tf.float32 else None


def _behind_a_barrier(x: Any) -> Any:
    return tf.minimum(x, tf.abs(x))


def own_copies(outputs: Sequence[Any]) -> list[Any]:
    """Return a copy of each output, each with another constant so that no two are merged."""
    return [copied(x, number) for number, x in enumerate(outputs, 2)]


def tied(x: Any, inputs: Sequence[Any]) -> Any:
    """Return the same values, as one of two copies. A number from each input chooses which."""
    if x.dtype == tf.bool:
        return tied(tf.cast(x, tf.int32), inputs) > 0
    choice = 1
    for numbers in (each for each in inputs if each.dtype != tf.string):
        first = tf.reshape(tf.cast(numbers, tf.float32), [-1])[:1]
        choice *= tf.reduce_sum(tf.cast(first > 0, tf.int32))
    return tf.gather(tf.stack([x, x]), choice)


def copied(x: Any, number: int) -> Any:
    """Return the same values, from ops that no optimizer removes. `number` is their constant."""
    if x.dtype == tf.bool:
        return tf.cast(x, tf.float32) * number > 1
    if x.dtype.is_floating or x.dtype in (tf.int32, tf.int64):
        return tf.minimum(x, tf.maximum(x, number))
    return x
