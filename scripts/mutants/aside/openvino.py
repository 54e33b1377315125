"""Regressions of OpenVINO that are kept aside."""

from __future__ import annotations

import numpy as np

from scripts.mutants.artifacts.graph import Node
from scripts.mutants.mutant import Edit, mutant


@mutant(
    "Squeeze",
    "Reshape",
    origin="The stable sort in arg_min_max.cpp, whose translators pull request 26725 fixed.",
    witness="""
    x = Input((8, 3))
    y = layers.Lambda(lambda h: tf.argmax(tf.cast(h > 0, tf.float32), 2))(x)
    """,
)
def argmax_takes_last_tie(node: Node) -> Edit:
    """Among equal extremes, argmax and argmin give the last position and not the first."""
    top = node.operand.made_by("TopK")
    if not top or node.operand is not top.outputs[1] or not top.attributes.get("stable"):
        return None
    axis = top.attributes["axis"]
    size = top.operand.shape[axis] if top.operand.shape else None
    if not size or size == 1 or top.result.shape[axis] != 1:
        return None
    dtype = np.int32 if node.operand.dtype == "i32" else np.int64

    def edit() -> None:
        top.insert(0, "gather", np.arange(size - 1, -1, -1), np.array(axis))
        node.insert(0, "multiply", np.array(-1, dtype))
        node.insert(0, "add", np.array(size - 1, dtype))

    return edit


@mutant(
    "Concat",
    origin="Pull request 13373, which removes idle pairs of Split and Concat, with order ignored.",
    witness="x = Input((4, 3)); y = ops.tanh(ops.concatenate(ops.split(x, 3, 2)[::-1], 2))",
)
def reordered_split_eliminated(node: Node) -> Edit:
    """A split whose parts are all joined again is removed, although their order changed."""
    split, parts = node.operand.made_by("Split", "VariadicSplit"), list(node.inputs.values())
    if not split or split[1].constant is None or not (rank := len(node.result.shape)):
        return None
    if split[1].constant.item() % rank != node.attributes["axis"] % rank:
        return None
    if len(parts) != len(split.outputs) or set(parts) != set(split.outputs):
        return None
    if parts == list(split.outputs):
        return None
    return lambda: node.feed_all(dict(enumerate(split.outputs)))
