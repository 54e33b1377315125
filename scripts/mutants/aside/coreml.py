"""Regressions of coremltools that are kept aside."""

from __future__ import annotations

from scripts.mutants.artifacts.graph import Node
from scripts.mutants.mutant import Edit, mutant


@mutant(
    "real_div",
    "sub",
    origin="The guard in noop_elimination that only a right operand can be neutral, taken out.",
    witness="x = Input((4,)); y = 1 / (1 + ops.exp(x))",
)
def neutral_left_operand_eliminated(node: Node) -> Edit:
    """`1 / x` and `0 - x` are taken for ops without effect, as `x / 1` and `x - 0` are."""
    left, neutral = node["x"].constant, int(node.op == "real_div")
    if left is None or (left != neutral).any() or node["y"].shape != node.result.shape:
        return None
    return lambda: node.feed_all({"x": node["y"], "y": left})


@mutant(
    "one_hot",
    origin="The guards on the on and off values in fuse_onehot_matmul_to_gather, taken out.",
    witness="""
    x = Input((), dtype="int32")
    smooth = layers.Lambda(lambda h: tf.one_hot(h, 9, 0.92, 0.01), output_shape=(9,))
    y = layers.Dense(3)(smooth(x))
    """,
)
def smoothed_one_hot_becomes_lookup(node: Node) -> Edit:
    """A one-hot code with values other than 1 and 0, times a matrix, becomes a plain lookup."""
    values = node.attributes.get("on_value", 1), node.attributes.get("off_value", 0)
    if values == (1, 0) or node.result.dtype != "float32" or len(node.result.readers) != 1:
        return None
    product, key = node.result.readers[0]
    weights = product.inputs.get({"linear": "weight", "matmul": "y"}.get(product.op, ""))
    if key != "x" or weights is None or weights.constant is None:
        return None
    return lambda: node.change(on_value=1.0, off_value=0.0)
