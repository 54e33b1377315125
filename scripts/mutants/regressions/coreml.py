"""Regressions of coremltools, planted in its MIL program."""

from __future__ import annotations

import math

import numpy as np

from scripts.mutants.artifacts.graph import Key, Node, Value, exchange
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


@mutant(
    "mul",
    origin="The guard in fuse_reduce_mean that the factor is one over the count, taken out.",
    witness="x = Input((4, 3)); y = ops.sum(x, 1) / 2",
)
def scaled_sum_becomes_mean(node: Node) -> Edit:
    """A sum over static axes that is scaled by any scalar is fused into a mean."""
    key, other = ("y", "x") if "y" in node.attributes else ("x", "y")
    total, factor = node[other].made_by("reduce_sum"), node.attributes.get(key)
    if not total or not isinstance(factor, float) or len(total.result.readers) > 1:
        return None
    sizes = [total.operand.shape[axis] for axis in total.attributes.get("axes", [])]
    count = math.prod(size or 0 for size in sizes)
    if not sizes or not count or math.isclose(factor * count, 1, rel_tol=1e-4):
        return None
    return lambda: node.feed(key, np.array(1 / count, np.float32))


@mutant(
    "select",
    origin="The guard in select_optimization that the constant branch is infinite, taken out.",
    witness="""
    x = Input((4,))
    y = layers.Lambda(lambda h: tf.where([True, False, True, False], 0.0, h))(x)
    """,
)
def finite_fill_added(node: Node) -> Edit:
    """Filling under a constant mask becomes an addition, which only an infinite fill allows."""
    filled, kept = ("a", "b") if node["a"].constant is not None else ("b", "a")
    mask, fill = node["cond"].constant, node[filled].constant
    if mask is None or fill is None or fill.dtype != np.float32 or not np.isfinite(fill).all():
        return None
    if node[kept].constant is not None or node[kept].shape != node.result.shape:
        return None

    def edit() -> None:
        node.insert(kept, "add", y=np.where(mask == (filled == "a"), fill, np.float32(0)))
        node.feed("cond", np.full_like(mask, kept == "a"))

    return edit


@mutant(
    "concat",
    origin="The choice between joining and interleaving in replace_stack_reshape, taken out.",
    witness="""
    x = Input((4,), batch_size=2)
    y = ops.reshape(ops.stack([ops.sin(x), ops.cos(x)], 2), (2, 8))
    """,
)
def interleaving_lost(node: Node) -> Edit:
    """A stack and a reshape that interleave two tensors become a plain concatenation."""
    return (lambda: node.change(interleave=False)) if node.attributes.get("interleave") else None


@mutant(
    "next_iteration",
    origin="The guard in loop_invariant_elimination that a variable returns itself, loosened.",
    witness="""
    def recur(h):
        def step(i, before, now):
            return i + 1, now, tf.tanh(now - before)

        return tf.while_loop(lambda i, *_: i < 4, step, [0, h, tf.cos(h)])[2]

    x = Input((4,), batch_size=2)
    y = layers.Lambda(recur, output_shape=(4,))(x)
    """,
)
def handed_on_variable_frozen(node: Node) -> Edit:
    """A loop variable that takes another's old value is held invariant, at its first value."""
    frozen: dict[Key, Value] = {}
    for position, old in enumerate(node.outputs):
        new = node[position].source("identity")
        if new is not old and new in node.outputs:
            frozen[position] = old
    return (lambda: node.feed_all(frozen)) if frozen else None


@mutant(
    "real_div",
    origin="Pull request 2776, in which fuse_conv_scale folded a division by the convolution.",
    witness="x = Input((6, 6, 2)); y = 2 / layers.Conv2D(3, 3)(x)",
)
def division_by_conv_inverted(node: Node) -> Edit:
    """A constant over a convolution is folded as if it were the convolution over the constant."""
    scale = node["x"].constant
    conv = node["y"].made_by("conv", "conv_transpose", through=["transpose"])
    if scale is None or not conv or len(node["y"].readers) > 1 or not scale.all():
        return None
    if scale.size not in (1, conv.result.shape[1]):
        return None
    return lambda: node.feed_all({"x": node["y"], "y": scale})
