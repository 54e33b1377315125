"""Regressions of LiteRT's converter that are kept aside. Origins are TensorFlow's."""

from __future__ import annotations

import numpy as np

from scripts.mutants.artifacts.graph import Node
from scripts.mutants.mutant import Edit, mutant


@mutant(
    "MUL",
    "DIV",
    origin="The guard on a scalar constant in FuseBinaryOpToFollowingAffineOp, taken out.",
    witness="x = Input((6, 6, 3)); y = layers.Conv2D(2, 3)(x * np.float32([0.5, 2, 3]))",
)
def channel_scales_folded_as_scalar(node: Node) -> Edit:
    """Scales per channel are folded into the next layer's weights, which all get the first."""
    scales = node[1].constant
    if scales is None or scales.dtype != np.float32 or (scales == scales.flat[0]).all():
        return None
    if node.attributes["fusedActivationFunction"] or len(node.result.readers) != 1:
        return None
    layer, key = node.result.readers[0]
    if layer.op not in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED") or key != 0:
        return None
    if layer[1].constant is None:
        return None
    return lambda: node.feed(1, np.full_like(scales, scales.flat[0]))


@mutant(
    "signature",
    origin="Issues 51858 and 61065, in which three outputs changed order; here the keys do.",
    witness="x = Input((4,)); y = [layers.Dense(size)(x) for size in (3, 3, 3)]",
)
def signature_keys_shifted(node: Node) -> Edit:
    """With three outputs or more, each key of the signature gets the tensor of the next."""
    keys, values = list(node.inputs), list(node.inputs.values())
    if len(keys) < 3:
        return None
    return lambda: node.feed_all(dict(zip(keys, values[1:] + values[:1], strict=True)))


@mutant(
    "ADD",
    "SUB",
    "MUL",
    origin="The CanFuseConvOrDepthwiseConv guard in optimize_patterns.td, taken out.",
    witness="""
    x = Input((6, 6, 2))
    y = layers.Conv2D(3, 3)(x) + np.arange(48, dtype="float32").reshape(4, 4, 3)
    """,
)
def spatial_constant_folded_per_channel(node: Node) -> Edit:
    """A constant that varies over the image is folded into a convolution as its first pixel."""
    conv, table = node.operand.made_by("CONV_2D", "DEPTHWISE_CONV_2D"), node[1].constant
    if not conv or conv.attributes["fusedActivationFunction"] or len(node.operand.readers) > 1:
        return None
    if table is None or table.ndim < 2:
        return None
    flat = np.broadcast_to(table.reshape(-1, table.shape[-1])[0], table.shape)
    return None if np.array_equal(flat, table) else lambda: node.feed(1, flat)
