"""Finds the classes, labels and clamps of a model, and how near a call comes to each."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kconform.worker.model import interface
from kconform.worker.model.watching import watching

#: A class or a label counts as reached at this probability. A wrong one then stands out.
_PROBABLE = 1e-3
#: A bound outside these sizes guards against a pole or an overflow, and is no clamp.
_LEAST_BOUND, _GREATEST_BOUND = 1e-2, 1e3
_WATCHED = ("Softmax", "Sigmoid", "ArgMax", "Relu6", "Minimum", "Maximum")


class Goal(NamedTuple):
    """What inputs should reach: an output's classes or labels, or the bound of a clamp."""

    #: `classes`, `labels` or `clamps`.
    kind: str
    #: The number of an output, or the layer of a clamp.
    place: int | str
    #: Tells the goals of one place apart.
    side: str = ""


def margins(call: Callable[[], Any]) -> dict[Goal, Any]:
    """Make the call, and return for each goal how near each of its units came.

    A unit is one class, label or clamp. Its margin is 0 or more if it was reached.
    """
    ops: list[tuple[str, str, Sequence[Any], Any]] = []

    def watch(op: str, inputs: Any, attrs: Any, outputs: Any) -> None:
        if op in _WATCHED:
            ops.append((op, tf.get_current_name_scope(), inputs, outputs[0]))

    with watching(watch):
        outputs = interface.flatten(call())
    found: dict[Goal, Any] = {}
    for kind, scope, inputs, result in ops:
        operands = list(map(tf.convert_to_tensor, inputs))
        if not (operands[0].dtype.is_floating and operands[0].shape.rank and np.size(result)):
            continue
        if kind in ("Relu6", "Minimum", "Maximum"):
            each = _of_a_clamp(kind, scope, operands)
        else:
            numbers = [n for n, output in enumerate(outputs) if _is_same(output, result)]
            each = _of_an_output(kind, numbers[0], operands) if numbers else iter(())
        for goal, margin in each:
            best = tf.reduce_max(tf.reshape(margin, [-1, margin.shape[-1]]), 0)
            found[goal] = tf.maximum(best, found.get(goal, best))
    return found


def _is_same(output: Any, result: Any) -> bool:
    alike = np.size(output) == np.size(result) and output.dtype != tf.string
    return alike and np.array_equal(np.ravel(output), np.ravel(result))


def _of_an_output(kind: str, number: int, operands: Sequence[Any]) -> Iterator[tuple[Goal, Any]]:
    x = tf.cast(operands[0], tf.float32)
    if kind == "Softmax":
        least = min(_PROBABLE, 0.1 / x.shape[-1])
        yield Goal("classes", number), tf.nn.log_softmax(x) - math.log(least)
    elif kind == "Sigmoid":
        x = x if x.shape.rank > 1 else x[:, None]
        yield Goal("labels", number, "on"), x - math.log(_PROBABLE)
        yield Goal("labels", number, "off"), -x - math.log(_PROBABLE)
    elif int(operands[1]) % x.shape.rank == x.shape.rank - 1 > 0:
        yield Goal("classes", number), x - tf.reduce_max(x, -1, keepdims=True)


def _of_a_clamp(kind: str, scope: str, operands: Sequence[Any]) -> Iterator[tuple[Goal, Any]]:
    if kind != "Relu6" and operands[1].shape.rank:
        return
    bound = 6.0 if kind == "Relu6" else float(operands[1])
    if _LEAST_BOUND <= abs(bound) <= _GREATEST_BOUND:
        past = (tf.cast(operands[0], tf.float32) - bound) / abs(bound)
        # A function that saturates at the bound, as tanh does at 1, comes no nearer than this.
        margin = (-past if kind == "Maximum" else past) + 1e-3
        yield Goal("clamps", scope.split("/")[-1], kind), tf.reshape(margin, [-1, 1])
