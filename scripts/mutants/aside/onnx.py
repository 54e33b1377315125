"""Regressions of tf2onnx that are kept aside."""

from __future__ import annotations

import numpy as np

from scripts.mutants.artifacts.graph import Node, redirect
from scripts.mutants.mutant import Edit, mutant


@mutant(
    "Resize",
    origin="Pull request 1146, on half-pixel centres in nearest-neighbour resizing.",
    witness='x = Input((6, 6, 2)); y = layers.Resizing(9, 9, "nearest")(x)',
)
def nearest_loses_half_pixel(node: Node) -> Edit:
    """Nearest-neighbour resizing measures from corners, which whole factors do not show."""
    centred = "half_pixel" in node.attributes.get("coordinate_transformation_mode", "")
    if centred and node.attributes.get("mode") == "nearest":
        return lambda: node.change(coordinate_transformation_mode="asymmetric")
    return None


@mutant(
    origin="The comparison of attributes in merge_duplicated_nodes_optimizer.py, taken out.",
    witness="""
    x = Input((6, 6, 2))
    y = layers.Concatenate()([layers.MaxPooling2D(size, 1, "same")(x) for size in (3, 5)])
    """,
)
def twins_merged_despite_attributes(node: Node) -> Edit:
    """Two ops of one type, operands and shape are merged although their attributes differ."""
    if node.nested or node.op in ("Loop", "If", "Scan"):
        return None
    if not node.inputs or len(node.result.shape) < 2:
        return None

    def looks(each: Node) -> object:
        return each.op, each.inputs, each.result.shape, each.result.dtype, each.nested

    first = next(reader for reader, _ in node.operand.readers if looks(reader) == looks(node))
    if first.attributes == node.attributes or not node.result.readers:
        return None
    return lambda: redirect(node.result, first.result)


@mutant(
    "Slice",
    origin="Issue 765, on which side a transposed convolution's SAME padding is cropped.",
    witness='x = Input((None, None, 2)); y = layers.Conv2DTranspose(3, 3, 2, "same")(x)',
)
def dynamic_crop_on_wrong_side(node: Node) -> Edit:
    """At dynamic sizes, a transposed convolution's odd margin is cropped first and not last."""
    conv = node.operand.made_by("ConvTranspose", through=["Transpose"])
    if not conv or node[1].constant is not None:
        return None
    kernel, strides = conv.attributes["kernel_shape"], conv.attributes["strides"]
    odd = np.array([max(k - s, 0) % 2 for k, s in zip(kernel, strides, strict=True)], np.int64)
    if not odd.any() or node[1].shape != odd.shape:
        return None
    return lambda: [node.insert(bound, "Add", odd) for bound in (1, 2)]


@mutant(
    "Conv",
    origin="Pull request 1255, on a constant that was rewritten in place despite other consumers.",
    witness="""
    x = [Input((6, 6, 2)), Input((6, 6, 2))]
    shared = layers.Conv2D(3, 3)
    y = shared(x[0]) - shared(x[1])
    """,
)
def shared_kernel_transposed_twice(node: Node) -> Edit:
    """A kernel that two convolutions share changes its layout once for each of them."""
    kernel = node[1].constant
    if kernel is None or kernel.ndim != 4 or next(node[1].read_by("Conv")) is node:
        return None
    return lambda: node.feed(1, kernel.transpose(3, 2, 0, 1).reshape(kernel.shape))
