"""Regressions of coremltools that are kept aside."""

from __future__ import annotations

import numpy as np

from scripts.mutants.artifacts.graph import Node
from scripts.mutants.mutant import Edit, mutant


@mutant(
    "avg_pool",
    origin="Issue 2772, in which averages count cells that are only padding.",
    witness='x = Input((6, 6, 2)); y = layers.AveragePooling2D(3, 2, "same")(x)',
)
def average_counts_padding(node: Node) -> Edit:
    """An average pool with SAME padding divides by the whole window at the borders."""
    if node.attributes["pad_type"] == "same":
        return lambda: node.change(exclude_padding_from_average=False)
    return None


@mutant(
    "pad",
    origin="The guards on mode and value in the merge_consecutive_paddings pass, taken out.",
    witness="""
    x = Input((4, 4, 2))
    y = ops.pad(layers.ZeroPadding2D(1)(x), [[0, 0], [1, 1], [1, 1], [0, 0]], constant_values=1.0)
    """,
)
def unlike_paddings_merged(node: Node) -> Edit:
    """Two paddings in a row are merged, and the second takes the value of the first."""
    first = node.operand.made_by("pad")
    if not first or first.attributes.get("mode") != "constant":
        return None
    settings = {name: first.attributes.get(name, 0.0) for name in ("mode", "constant_val")}
    if all(node.attributes.get(name) == value for name, value in settings.items()):
        return None
    return lambda: node.change(**settings)


@mutant(
    "gather",
    origin="In the style of issue 2222, in which a pass narrows a gather's operands to 16 bits.",
    witness='x = Input((16,), dtype="int32"); y = layers.Embedding(5000, 2)(x)',
)
def token_ids_through_fp16(node: Node) -> Edit:
    """An embedding's indices pass through fp16, which holds only some integers above 2,048."""
    table = node["x"].constant
    if table is None or node.attributes.get("axis") != 0 or len(table) <= 2049:
        return None
    rows = np.minimum(np.arange(len(table)), 65504).astype(np.float16).astype(int)
    return lambda: node.feed("x", table[np.minimum(rows, len(table) - 1)])


@mutant(
    "add",
    "sub",
    origin="The guard on the number of consumers in the fuse_linear_bias pass, taken out.",
    witness="x = Input((4,)); h = layers.Dense(3)(x); y = (h + np.float32([1, 2, 3])) * h",
)
def bias_folded_into_shared_linear(node: Node) -> Edit:
    """A constant is folded into a dense layer's bias, so that its other consumers get it too."""
    made = node["x"]
    if not made.made_by("linear") or node["y"].constant is None or len(made.readers) < 2:
        return None
    # The sum comes too late in the program for the other consumers, so the bias takes it.
    linear, shift = made.maker, node["y"].constant * (1 if node.op == "add" else -1)
    if not linear or "bias" not in linear.inputs or shift.size not in (1, *shift.shape[-1:]):
        return None
    bias = linear["bias"].constant
    if shift.size not in (1, bias.size):
        return None

    def edit() -> None:
        linear.feed("bias", bias + shift.ravel())
        node.feed("y", np.zeros_like(shift))

    return edit


@mutant(
    "space_to_depth",
    origin="Only in the style of fixes that tell space_to_depth from pixel_unshuffle.",
    witness="x = Input((4, 4, 2)); y = layers.Lambda(lambda h: tf.nn.space_to_depth(h, 2))(x)",
)
def space_to_depth_as_unshuffle(node: Node) -> Edit:
    """`tf.nn.space_to_depth` gives its channels in PyTorch's order."""
    return lambda: node.become("pixel_unshuffle", downscale_factor=node.attributes["block_size"])
