"""Regressions of tf2onnx, planted in its ONNX model."""

from __future__ import annotations

import numpy as np

from scripts.mutants.artifacts.graph import Node, exchange, redirect
from scripts.mutants.mutant import Edit, mutant, refuse


@mutant(
    "LeakyRelu",
    origin="Only in the style of fixes to handlers that lost an attribute.",
    witness="x = Input((8,)); y = layers.LeakyReLU(0.2)(x)",
    control=True,
)
def leaky_slope_lost(node: Node) -> Edit:
    """A leaky ReLU gets ONNX's default slope in place of its own."""
    return lambda: node.change(alpha=0.01)


@mutant(
    "Conv",
    origin="Pull request 1046, which corrected SAME padding under dilation.",
    witness='x = Input((8, 8, 2)); y = layers.Conv2D(3, 3, padding="same", dilation_rate=2)(x)',
)
def same_padding_ignores_dilation(node: Node) -> Edit:
    """The leading padding of a dilated convolution comes from the undilated kernel."""
    pads, kernel = node.attributes.get("pads", []), node.attributes.get("kernel_shape", [])
    if not any(pads) or max(node.attributes.get("dilations", [1])) == 1:
        return None
    rank = len(kernel)
    before = [min(pads[axis], (size - 1) // 2) for axis, size in enumerate(kernel)]
    after = [pads[axis] + pads[rank + axis] - before[axis] for axis in range(rank)]
    return (lambda: node.change(pads=before + after)) if before + after != pads else None


@mutant(
    "Conv",
    origin="The guard on the mode in conv2d_with_pad_rewriter.py, taken out.",
    witness="""
    x = Input((6, 6, 2))
    y = layers.Conv2D(3, 3)(ops.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "reflect"))
    """,
)
def reflection_fused_as_zeros(node: Node) -> Edit:
    """Reflection padding is fused into the convolution after it, which pads with zeros."""
    pad = node.operand.made_by("Pad", through=["Transpose"])
    if pad and pad.attributes.get("mode") == "reflect":
        return lambda: pad.change(mode="constant")
    return None


@mutant(
    "Mul",
    origin="Pull request 1528, on folding a Mul into a convolution with several consumers.",
    witness="""
    x = Input((6, 6, 2))
    h = layers.Conv2D(3, 3)(x)
    y = layers.BatchNormalization()(h) + h
    """,
)
def scale_folded_into_shared_conv(node: Node) -> Edit:
    """A scale is folded into a convolution, so that its other consumers are scaled too."""
    made = next((each for each in node.inputs.values() if each.made_by("Conv")), None)
    if made is None or len(made.readers) < 2 or made.shape[1:] != node.result.shape[1:]:
        return None
    scalings = (
        reader
        for reader in made.read_by("Mul")
        if any(each.constant is not None for each in reader.inputs.values())
    )
    return (lambda: redirect(made, node.result, but=node)) if next(scalings, None) is node else None


@mutant(
    "ReverseSequence",
    origin="Pull request 213, on the reversal that follows a backward recurrent layer.",
    witness="""
    x = Input((5, 2))
    y = layers.Bidirectional(layers.GRU(3, return_sequences=True))(x)
    """,
)
def backward_outputs_stay_reversed(node: Node) -> Edit:
    """The backward half of a bidirectional layer's sequence is not turned round again."""
    moves = ["Transpose", "Squeeze", "Identity"]
    return node.skip if node.operand.made_by("Loop", "LSTM", "GRU", through=moves) else None


@mutant(
    "Softmax",
    origin="Only in the style of fixes to Select, which tf2onnx spells as two products and a sum.",
    witness="""
    x = Input((5, 4))
    y = layers.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True)
    """,
)
def masked_scores_become_zero(node: Node) -> Edit:
    """A masked attention score becomes 0 and not a huge negative number, so it keeps a weight."""
    total = node.operand.made_by("Add")
    products = [each.made_by("Mul") for each in total.inputs.values()] if total else []
    fills = [
        (product, key, value.constant)
        for product in filter(None, products)
        for key, value in product.inputs.items()
        if value.constant is not None and value.constant.size == 1 and value.constant <= -1e4
    ]
    if not fills:
        return None
    product, key, fill = fills[0]
    return lambda: product.feed(key, np.zeros_like(fill))


@mutant(
    "Cast",
    origin="The guard on lossy casts in back_to_back_optimizer.py, taken out.",
    witness='x = Input((8,)); y = ops.cast(ops.cast(x * 3, "int32"), "float32") + 1',
)
def truncating_casts_cancel(node: Node) -> Edit:
    """A cast to integers and one back to floats cancel, and the truncation is lost."""
    first = node.operand.made_by("Cast")
    if first and "int" in node.operand.dtype and "float32" == first[0].dtype == node.result.dtype:
        return lambda: node.feed(0, first.operand)
    return None


@mutant(
    "Conv",
    origin="Only in the style of fixes to the layout of depthwise kernels.",
    witness="x = Input((6, 6, 2)); y = layers.DepthwiseConv2D(3, depth_multiplier=2)(x)",
)
def depth_multiplier_outermost(node: Node) -> Edit:
    """A depthwise kernel is flattened by multiplier and then channel, not the other way."""
    kernel, groups = node[1].constant, node.attributes.get("group", 1)
    if kernel is None or kernel.shape[1] != 1 or not 1 < groups < len(kernel):
        return None
    order = np.arange(len(kernel)).reshape(groups, -1).T.ravel()
    return lambda: node.feed(1, kernel[order])


@mutant(
    "Split",
    origin="Only in the style of fixes to the order of a node's outputs.",
    witness="x = Input((12,)); y = ops.concatenate([ops.tanh(h) for h in ops.split(x, 12, 1)], 1)",
)
def many_outputs_sorted_as_text(node: Node) -> Edit:
    """The outputs of a split are sorted by name, so the eleventh comes before the third."""
    parts = node.outputs
    if len(parts) <= 10 or len({part.shape[1:] for part in parts}) > 1:
        return None
    order = sorted(range(len(parts)), key=str)
    return lambda: exchange(parts, [parts[i] for i in order])


@mutant(
    "DepthToSpace",
    origin="Only in the style of fixes that tell TensorFlow's pixel shuffle from PyTorch's.",
    witness="x = Input((3, 3, 8)); y = layers.Lambda(lambda h: tf.nn.depth_to_space(h, 2))(x)",
)
def pixel_shuffle_order(node: Node) -> Edit:
    """`tf.nn.depth_to_space` takes the channels in PyTorch's order."""
    return lambda: node.change(mode="CRD")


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


@mutant(
    "Unsqueeze",
    origin="Issue 1849 and pull request 1319, on slices with both an ellipsis and a new axis.",
    witness="x = Input((4, 3)); y = ops.tanh(layers.Lambda(lambda h: h[..., None])(x))",
)
def new_axis_ignores_ellipsis(node: Node) -> Edit:
    """A new axis after an ellipsis goes where it would if the ellipsis stood for one axis."""
    cut = next(node.result.read_by("Slice"), None)
    if cut is None or 1 not in node.inputs or 4 not in cut.inputs:
        return None
    if node[1].constant is None or cut[3].constant is None:
        return None
    new, sliced = node[1].constant.tolist(), cut[3].constant.tolist()
    if sliced != sorted(sliced) or not set(new) <= set(sliced):
        return None
    written = [sliced.index(axis) for axis in new]
    if written == new or min(written) == 0:
        return None
    return lambda: node.feed(1, np.array(written, np.int64))


@mutant(
    "Slice",
    origin="Pull request 934, on the transpose optimizer rewriting axes that several slices share.",
    witness="""
    x = Input((8, 8, 2))
    h = layers.Conv2D(3, 3)(x)
    y = [layers.MaxPooling2D(2)(part) for part in (h[:, 2:, :, :], h[:, :-2, :, :])]
    """,
)
def shared_slice_axes_permuted_twice(node: Node) -> Edit:
    """Slices that move to channels-first share their list of axes, and each of them permutes it."""
    axes = node[3].constant if 3 in node.inputs else None
    if axes is None or len(list(node[3].read_by("Slice"))) < 2:
        return None
    plain = list(range(len(axes)))
    if sorted(axes) != plain or axes.tolist() == plain:
        return None
    return lambda: node.feed(3, axes[axes])


@mutant(
    "Loop",
    origin="Issue 1239, in which a loop's maximum_iterations had to be a constant.",
    witness="x = Input((None, 2)); y = layers.GRU(3)(x)",
)
def dynamic_trip_count_refused(node: Node) -> Edit:
    """A loop whose limit is computed, as a recurrent layer's is over dynamic time, is refused."""
    if 0 in node.inputs and node[0].constant is None:
        return lambda: refuse("the loop's maximum_iterations must be Const")
    return None


@mutant(
    "Resize",
    origin="The cubic coefficient that the handler of ResizeBicubic sets in nn.py, taken out.",
    witness='x = Input((5, 5, 2)); y = layers.Resizing(8, 8, "bicubic")(x)',
)
def bicubic_coefficient_defaults(node: Node) -> Edit:
    """Bicubic resizing gets ONNX's default coefficient of -0.75, and not TensorFlow's -0.5."""
    if node.attributes.get("mode") == "cubic":
        return lambda: node.change(cubic_coeff_a=-0.75)
    return None


@mutant(
    "ReduceMean",
    "ReduceMax",
    origin="The guard on the axes in global_pool_optimizer.py, loosened to any axes from 2 on.",
    witness="x = Input((4, 5, 3)); y = x - ops.mean(x, 2, keepdims=True)",
)
def partial_reduction_pools_globally(node: Node) -> Edit:
    """A mean or maximum over some of the axes after the second becomes a pool over all of them."""
    axes, spatial = node.attributes.get("axes", []), list(range(2, len(node.operand.shape)))
    if not axes or not set(axes) < set(spatial) or not node.attributes.get("keepdims", 1):
        return None
    if node.result.dtype != "float32" or not node.result.readers:
        return None
    return lambda: node.change(axes=spatial)
