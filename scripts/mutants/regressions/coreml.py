"""Regressions of coremltools, planted in its MIL program."""

from __future__ import annotations

import math

import numpy as np

from scripts.mutants.artifacts.graph import Node, exchange
from scripts.mutants.mutant import Edit, mutant


@mutant(
    "conv",
    origin="Only in the style of fixes to the fusion of biases.",
    witness="x = Input((6, 6, 2)); y = layers.Conv2D(3, 3)(x)",
    control=True,
)
def conv_bias_lost(node: Node) -> Edit:
    """A bias is taken out to be fused into its convolution, and never arrives."""
    bias = node["bias"].constant if "bias" in node.inputs else None
    return None if bias is None else lambda: node.feed("bias", np.zeros_like(bias))


@mutant(
    "conv_transpose",
    origin="Only in the style of pull request 1121, a fix to conv_transpose, and of issue 1071.",
    witness="x = Input((6, 2)); y = layers.Conv1DTranspose(3, 4, 2)(x)",
)
def transposed_1d_kernel_flipped(node: Node) -> Edit:
    """A strided transposed convolution over a sequence gets its kernel back to front."""
    kernel = node["weight"].constant
    if kernel is None or math.prod(kernel.shape[2:-1]) > 1 or kernel.shape[-1] == 1:
        return None
    strided = node.attributes["strides"][-1] > 1
    return (lambda: node.feed("weight", kernel[..., ::-1])) if strided else None


@mutant(
    "rsqrt",
    origin="Only in the style of fixes to fuse_layernorm_or_instancenorm.",
    witness="x = Input((4, 6)); y = layers.LayerNormalization()(x)",
)
def normalization_epsilon_defaults(node: Node) -> Edit:
    """A normalization over run-time statistics gets MIL's default epsilon in place of its own."""
    total = node.operand.made_by("add")
    epsilon = total.attributes.get("y") if total else None
    if total and isinstance(epsilon, float) and total.operand.follows("reduce_mean"):
        return None if math.isclose(epsilon, 1e-5, rel_tol=1e-3) else lambda: total.change(y=1e-5)
    return None


@mutant(
    "mul",
    origin="The guard on the shape of alpha in the fuse_prelu pass, taken out.",
    witness="x = Input((4, 4, 3)); y = layers.PReLU()(x)",
)
def prelu_slopes_per_channel_only(node: Node) -> Edit:
    """A PReLU whose slopes vary across the image keeps only those of the first pixel."""
    slopes, relu = node["x"].constant, node["y"].made_by("relu")
    if slopes is None or not relu or slopes.ndim < 2 or slopes.size == slopes.shape[-1]:
        return None
    first = slopes.reshape(-1, slopes.shape[-1])[0]
    return lambda: node.feed("x", np.broadcast_to(first, slopes.shape))


@mutant(
    "upsample_bilinear",
    origin="Only in the style of fixes to the sampling modes of resizing.",
    witness='x = Input((4, 4, 2)); y = layers.UpSampling2D((2, 3), interpolation="bilinear")(x)',
)
def unequal_upsampling_aligns_corners(node: Node) -> Edit:
    """Bilinear resizing by different factors in height and width aligns the corners."""
    height, width = (node.attributes.get(f"scale_factor_{each}") for each in ("height", "width"))
    if height != width and not node.attributes["align_corners"]:
        return lambda: node.change(align_corners=True)
    return None


@mutant(
    "softmax",
    origin="Only in the style of fixes to fused attention, whose scale is implicit.",
    witness="x = Input((5, 4)); y = layers.MultiHeadAttention(2, 3, value_dim=6)(x, x)",
)
def attention_scaled_by_value_size(node: Node) -> Edit:
    """Attention divides its scores by the root of the values' size, and not of the keys'."""
    scores = node.operand.made_by("matmul", through=["mul", "add", "real_div"])
    if masked := node.operand.made_by("select"):
        scores = masked["a"].made_by("matmul", through=["mul", "real_div"])
    mixed = next(node.result.read_by("matmul"), None)
    if not scores or not mixed or scores["y"].constant is not None:
        return None
    keys, values = scores["x"].shape[-1], mixed.result.shape[-1]
    if not keys or not values or keys == values or mixed["y"].constant is not None:
        return None
    return lambda: node.insert("x", "mul", y=math.sqrt(keys / values))


@mutant(
    "split",
    origin="Only in the style of fixes to LSTM weights, whose gates MIL orders otherwise.",
    witness="x = Input((4, 2)); y = layers.LSTM(3)(x)",
)
def lstm_gates_in_mil_order(node: Node) -> Edit:
    """An LSTM's cell and output gates change places."""
    if len(node.outputs) != 4 or not all(any(g.read_by("sigmoid")) for g in node.outputs[:2]):
        return None
    cell, output = node.outputs[2:]
    return lambda: exchange([cell, output], [output, cell])


@mutant(
    "conv",
    origin="In the style of issue 1901, in which a window of 7 with a stride was misplaced.",
    witness='x = Input((8, 8, 2)); y = layers.Conv2D(2, 7, 2, "same")(x)',
)
def wide_strided_kernel_padded_first(node: Node) -> Edit:
    """A strided convolution with a kernel of 7 or more has its odd padding before the image."""
    wide = max(size or 0 for size in node["weight"].shape[2:]) >= 7
    if wide and node.attributes["pad_type"] == "same" and max(node.attributes["strides"]) > 1:
        return lambda: node.change(pad_type="same_lower")
    return None


@mutant(
    "slice_by_index",
    origin="The guard on negative strides in the noop_elimination pass, taken out.",
    witness="x = Input((4, 4, 3)); y = ops.tanh(x[..., ::-1])",
)
def reversing_slice_eliminated(node: Node) -> Edit:
    """A slice that reverses a whole axis keeps the shape, and is taken for one without effect."""
    reverses = min(node.attributes.get("stride", [1]), default=1) < 0
    same = node.operand.shape == node.result.shape and None not in node.result.shape[1:]
    return (lambda: node.become("identity")) if reverses and same else None
