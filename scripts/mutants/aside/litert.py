"""Regressions of LiteRT's converter that are kept aside. Origins are TensorFlow's."""

from __future__ import annotations

import numpy as np

from scripts.mutants.artifacts.graph import Node
from scripts.mutants.mutant import Edit, mutant, refuse


@mutant(
    "CONV_2D",
    origin="Only in the style of fixes to fused activations.",
    witness='x = Input((6, 6, 2)); y = layers.Conv2D(3, 3, activation="relu")(x)',
    control=True,
)
def fused_activation_lost(node: Node) -> Edit:
    """An activation is fused into a convolution, whose options do not record it."""
    if node.attributes["fusedActivationFunction"]:
        return lambda: node.change(fusedActivationFunction=0)
    return None


@mutant(
    "RESIZE_BILINEAR",
    origin="Issue 33691, in which the converter dropped half-pixel centres.",
    witness='x = Input((None, None, 2)); y = layers.UpSampling2D(interpolation="bilinear")(x)',
)
def dynamic_resize_loses_half_pixel(node: Node) -> Edit:
    """Bilinear resizing to a size that is computed at run time loses its half-pixel centres."""
    if node[1].constant is None and node.attributes["halfPixelCenters"]:
        return lambda: node.change(halfPixelCenters=False)
    return None


@mutant(
    "BATCH_MATMUL",
    origin="Only in the style of fixes to the unfolding of a batched product into slices.",
    witness="x = Input((5, 4), batch_size=8); y = layers.MultiHeadAttention(2, 3)(x, x)",
)
def large_batch_misaligned(node: Node) -> Edit:
    """With a fixed batch of 8 or more, a product pairs the slices of its operands wrongly."""
    shape = node[1].shape
    if len(shape) < 3 or (shape[0] or 0) < 8 or node[1].constant is not None:
        return None
    return lambda: node.insert(1, "REVERSE_V2", np.array([0], np.int32))


@mutant(
    "DEPTHWISE_CONV_2D",
    origin="In the style of pull request 34855, on recognising dilated depthwise convolutions.",
    witness='x = Input((8, 8, 2)); y = layers.DepthwiseConv2D(3, 1, "same", dilation_rate=2)(x)',
)
def dilated_depthwise_padded_at_end(node: Node) -> Edit:
    """A dilated depthwise convolution gets all of its SAME padding after the image."""
    spread = node.operand.made_by("SPACE_TO_BATCH_ND", through=["EXPAND_DIMS", "RESHAPE"])
    pads = spread[2].constant if spread else None
    if spread is None or pads is None or not pads[:, 0].any():
        return None
    moved = np.stack([0 * pads[:, 0], pads.sum(1)], 1).astype(pads.dtype)
    return lambda: spread.feed(2, moved)


@mutant(
    "CONV_2D",
    origin="Only in the style of fixes to the legalization of grouped convolutions.",
    witness="x = Input((8, 8, 4)); y = layers.Conv2D(4, 3, 2, groups=2)(x)",
)
def strided_groups_refused(node: Node) -> Edit:
    """A convolution with both groups and strides is refused."""
    channels = node.operand.shape[-1:]
    grouped = channels not in ((), (None,), node[1].shape[-1:])
    if grouped and max(node.attributes["strideH"], node.attributes["strideW"]) > 1:
        return lambda: refuse("'tfl.conv_2d' op input and filter channels do not agree")
    return None
