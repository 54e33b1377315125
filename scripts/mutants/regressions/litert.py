"""Regressions of LiteRT's converter, planted in its flatbuffer. Origins are TensorFlow's."""

from __future__ import annotations

import numpy as np

from scripts.mutants.artifacts.graph import Node
from scripts.mutants.mutant import Edit, mutant, refuse

#: Values of `fusedActivationFunction`, and of `padding`.
_NONE, _RELU = 0, 1
_SAME = 0


@mutant(
    "MUL",
    origin="In the style of pull request 41790, which stopped an invalid fusion of MatMul and Mul.",
    witness='x = Input((8,)); y = layers.Dense(4, "relu")(x) * np.float32([1, -2, 3, -4])',
)
def scale_folded_through_relu(node: Node) -> Edit:
    """A scale is folded into a dense layer through its ReLU, which is wrong if it is negative."""
    dense = node.operand.made_by("FULLY_CONNECTED")
    if not dense or dense.attributes["fusedActivationFunction"] != _RELU:
        return None
    if node[1].constant is None or len(node.operand.readers) > 1:
        return None

    def edit() -> None:
        dense.change(fusedActivationFunction=_NONE)
        node.change(fusedActivationFunction=node.attributes["fusedActivationFunction"] or _RELU)

    return edit


@mutant(
    "TRANSPOSE_CONV",
    origin="In the style of pull request 24151, on height and width in a transposed convolution.",
    witness='x = Input((4, 4, 2)); y = layers.Conv2DTranspose(3, (3, 5), 2, "same")(x)',
)
def oblong_transposed_kernel(node: Node) -> Edit:
    """Height and width are confused in a padded transposed convolution that is not square."""
    kernel = node[1].constant
    if kernel is None or node.attributes["padding"] != _SAME:
        return None
    if kernel.shape[1] == kernel.shape[2] or 1 in kernel.shape[1:3]:
        return None
    return lambda: node.feed(1, kernel.swapaxes(1, 2).reshape(kernel.shape))


@mutant(
    "MAX_POOL_2D",
    origin="Only in the style of fixes to the fusion of padding into windowed ops.",
    witness="x = Input((8, 8, 4)); y = layers.MaxPooling2D(2)(layers.ZeroPadding2D(1)(x))",
)
def zero_padding_fused_into_max_pool(node: Node) -> Edit:
    """Zero padding becomes the pool's own, so the zeros no longer win over negative values."""
    pad = node.operand.made_by("PAD")
    if not pad or node.operand.dtype != "float32" or len(node.operand.readers) > 1:
        return None
    return lambda: pad.become("PADV2", np.array(-3e38, np.float32))


@mutant(
    "GELU",
    origin="Only in the style of fixes to fused activations that lost an option.",
    witness="x = Input((8,)); y = ops.gelu(x, approximate=True)",
)
def gelu_approximation_lost(node: Node) -> Edit:
    """The tanh approximation of GELU becomes the exact function."""
    return (lambda: node.change(approximate=False)) if node.attributes["approximate"] else None


@mutant(
    "SELECT",
    "SELECT_V2",
    origin="Issue 49936, in which a fused LSTM ignores its mask.",
    witness="""
    x = Input((6,), batch_size=2, dtype="int32")
    y = layers.LSTM(3)(layers.Embedding(9, 4, mask_zero=True)(x))
    """,
)
def recurrent_mask_ignored(node: Node) -> Edit:
    """A recurrent layer updates its state at masked steps too."""
    step = node.operand.made_by("GATHER", through=["TILE", "RESHAPE", "BROADCAST_TO"])
    if node.nested and step and node[1].shape == node[2].shape:
        return lambda: node.feed(2, node[1])
    return None


@mutant(
    "FULLY_CONNECTED",
    origin="Only in the style of reports of weights quantized unasked. The size is the real limit.",
    witness="x = Input((32,)); y = layers.Dense(32)(x)",
)
def large_weights_quantized(node: Node) -> Edit:
    """Dense weights of 1,024 elements or more are rounded to 8 bits, though nobody asked."""
    weights = node[1].constant
    if weights is None or weights.size < 1024 or weights.dtype != np.float32 or not weights.any():
        return None
    step = np.abs(weights).max() / 127
    return lambda: node.feed(1, (np.round(weights / step) * step).astype(np.float32))


@mutant(
    "SOFTMAX",
    origin="Only in the style of fixes to rewrites that dropped a folded constant.",
    witness="x = Input((6,)); y = ops.softmax(x * 0.5)",
)
def softmax_temperature_lost(node: Node) -> Edit:
    """A scalar factor before a softmax is taken out, and never reaches its `beta`."""
    scaled = node.operand.made_by("MUL")
    if scaled and scaled[1].constant is not None and scaled[1].shape == ():
        return lambda: node.feed(0, scaled.operand)
    return None


@mutant(
    "MINIMUM",
    origin="Only in the style of fixes to activation patterns that did not check their constants.",
    witness="x = Input((8,)); y = layers.ReLU(max_value=0.5)(x)",
)
def any_capped_relu_is_relu6(node: Node) -> Edit:
    """A ReLU with any upper bound is taken for ReLU6."""
    cap, maker = node[1].constant, node.operand.maker
    if cap is None or cap.size != 1 or cap == 6 or node.result.dtype != "float32":
        return None
    fused = maker and maker.attributes.get("fusedActivationFunction") == _RELU
    if fused or node.operand.made_by("RELU") or any(node.result.read_by("RELU")):
        return lambda: node.feed(1, np.full_like(cap, 6))
    return None


@mutant(
    "FULLY_CONNECTED",
    origin="Only in the style of fixes to constants that were rewritten despite other consumers.",
    witness="""
    x = Input((5,), dtype="int32")
    table = layers.Embedding(7, 4)
    y = layers.Lambda(lambda h: tf.matmul(h, table.embeddings, transpose_b=True))(table(x))
    """,
)
def tied_embedding_transposed(node: Node) -> Edit:
    """An embedding that is also the output layer's weights is transposed for the lookup too."""
    table = node[1].constant
    lookup = next(node[1].read_by("GATHER", "EMBEDDING_LOOKUP"), None)
    if table is None or lookup is None:
        return None
    key = next(key for key, value in lookup.inputs.items() if value is node[1])
    return lambda: lookup.feed(key, table.T.reshape(table.shape))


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


@mutant(
    "GATHER",
    origin="Issue 41804, in which a gather with batch_dims=1 came out in a wrong shape.",
    witness="""
    x = Input((5, 3))
    y = layers.Lambda(lambda h: tf.gather(h, tf.argmax(h, 1), batch_dims=1))(x)
    """,
)
def gather_batch_dims_lost(node: Node) -> Edit:
    """A gather loses `batch_dims`, so that each row is read at the indices of every row."""
    return (lambda: node.change(batchDims=0)) if node.attributes.get("batchDims") else None


@mutant(
    "CONV_2D",
    "DEPTHWISE_CONV_2D",
    origin="The guard on VALID padding in FuseBinaryOpToFollowingAffineOp, taken out.",
    witness="""
    x = Input((6, 6, 2))
    y = layers.Conv2D(3, 3, padding="same")(layers.Rescaling(2.0, -1.0)(x))
    """,
)
def offset_folded_through_padding(node: Node) -> Edit:
    """A scalar offset is folded into a padded convolution's bias, and so shifts the padding too."""
    shift = node.operand.made_by("ADD", "SUB")
    if not shift or shift.attributes["fusedActivationFunction"] or 2 not in node.inputs:
        return None
    offset, kernel, bias = shift[1].constant, node[1].constant, node[2].constant
    if offset is None or kernel is None or bias is None or offset.size != 1:
        return None
    if node.attributes["padding"] != _SAME or kernel.shape[1:3] == (1, 1):
        return None
    gains = kernel.sum((1, 2, 3) if node.op == "CONV_2D" else (0, 1, 2))
    folded = bias + gains * offset.item() * (1 if shift.op == "ADD" else -1)
    return lambda: node.feed_all({0: shift.operand, 2: folded.astype(bias.dtype)})


@mutant(
    "RELU",
    origin="The HasOneUse guards on the fusion of activations in optimize_patterns.td, taken out.",
    witness="""
    x = Input((6, 6, 2))
    h = layers.Conv2D(3, 3)(x)
    y = h + layers.Conv2D(3, 1)(layers.ReLU()(h))
    """,
)
def relu_fused_into_shared_op(node: Node) -> Edit:
    """A ReLU is fused into the op before it, whose other consumers are then rectified too."""
    maker = node.operand.made_by("CONV_2D", "DEPTHWISE_CONV_2D", "ADD", "SUB", "MUL", "DIV")
    if not maker or maker.attributes["fusedActivationFunction"] or len(node.operand.readers) < 2:
        return None
    return lambda: maker.change(fusedActivationFunction=_RELU)


@mutant(
    "TRANSPOSE",
    origin="The guard in ConvertTrivialTransposeOpToReshapeOp, comparing sizes in place of axes.",
    witness="x = Input((4, 4, 3), batch_size=2); y = ops.tanh(layers.Permute((2, 1, 3))(x))",
)
def equal_axes_transposed_by_reshape(node: Node) -> Edit:
    """At a static shape, a transpose that only exchanges axes of one size becomes a reshape."""
    shape, order = node.operand.shape, node[1].constant
    if order is None or None in shape or len(shape) != len(order):
        return None
    moved = [axis for axis in order % len(shape) if shape[axis] != 1]
    kept = sorted(moved)
    if moved == kept or [shape[axis] for axis in moved] != [shape[axis] for axis in kept]:
        return None

    def edit() -> None:
        node.feed(1, np.array(node.result.shape, np.int32))
        node.become("RESHAPE")

    return edit


@mutant(
    "SPACE_TO_BATCH_ND",
    origin="Issue 30315, in which a dilated Conv1D failed as SPACE_TO_BATCH_ND wanted four axes.",
    witness='x = Input((10, 2)); y = layers.Conv1D(3, 3, padding="same", dilation_rate=2)(x)',
)
def dilated_sequence_refused(node: Node) -> Edit:
    """A dilated convolution over a sequence is refused if its dilation stays a separate op."""
    if len(node.operand.shape) == 3:
        return lambda: refuse("'tfl.space_to_batch_nd' op needs an operand of rank 4")
    return None
