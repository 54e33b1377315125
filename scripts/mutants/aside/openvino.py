"""Regressions of OpenVINO that are kept aside."""

from __future__ import annotations

import numpy as np

from scripts.mutants.artifacts.graph import Node, redirect
from scripts.mutants.mutant import Edit, mutant


@mutant(
    "CumSum",
    origin="Only in the style of fixes to translators that lost an attribute.",
    witness="""
    x = Input((6,))
    y = layers.Lambda(lambda h: tf.cumsum(h, 1, exclusive=True))(x)
    """,
)
def exclusive_sum_includes(node: Node) -> Edit:
    """`tf.cumsum` ignores `exclusive`."""
    return (lambda: node.change(exclusive=False)) if node.attributes["exclusive"] else None


@mutant(
    "Relu",
    origin="In the style of pull request 25268, a follow-up to the fusion of Keras' LSTM loops.",
    witness='x = Input((5, 2)); y = layers.LSTM(4, activation="relu")(x)',
)
def lstm_activation_defaults(node: Node) -> Edit:
    """An LSTM whose activation is ReLU is fused into a cell that uses tanh."""
    gates = node.operand.made_by("Split")
    if node.nested and gates and len(gates.outputs) == 4:
        return lambda: node.become("tanh")
    return None


@mutant(
    "Convert",
    origin="Only in the style of fixes to the mapping of element types.",
    witness='x = Input((4, 4, 3), dtype="uint8"); y = layers.Rescaling(1 / 255)(x)',
)
def bytes_read_as_signed(node: Node) -> Edit:
    """Bytes that are cast to floats saturate at 127, as if they had a sign."""
    if node.operand.dtype == "u8" and node.result.dtype == "f32":
        return lambda: node.insert(0, "minimum", np.array(127, np.uint8))
    return None


@mutant(
    "StridedSlice",
    origin="Only in the style of fixes to passes that share equal ops.",
    witness="x = Input((4, 6)); y = x[..., ::2] * ops.cos(x[..., 1::2])",
)
def interleaved_slices_shared(node: Node) -> Edit:
    """Two slices of one tensor with equal steps above 1 and equal shapes are taken for one."""
    steps = node[3].constant if 3 in node.inputs else None
    if steps is None or steps.max(initial=1) < 2:
        return None

    def alike(other: Node) -> bool:
        same = other.operand is node.operand and other.result.shape == node.result.shape
        return same and 3 in other.inputs and np.array_equal(other[3].constant, steps)

    first = next(filter(alike, node.operand.read_by("StridedSlice")))
    if first is node or any(node.result.read_by("Result")):
        return None
    return lambda: redirect(node.result, first.result)
