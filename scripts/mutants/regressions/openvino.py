"""Regressions of OpenVINO's TensorFlow front end and transformations, planted in its model."""

from __future__ import annotations

from functools import partial

import numpy as np

from scripts.mutants.artifacts.graph import Node, redirect
from scripts.mutants.mutant import Edit, mutant, refuse


@mutant(
    "Concat",
    origin="Only in the style of fixes to translators that took their operands in a wrong order.",
    witness="x = Input((4,)); y = layers.Concatenate()([x, ops.tanh(x)])",
    control=True,
)
def concatenation_reversed(node: Node) -> Edit:
    """A concatenation of floats takes its operands last to first."""
    if node.result.dtype != "f32" or len(node.inputs) < 2:
        return None
    return lambda: node.feed_all(dict(enumerate(reversed(list(node.inputs.values())))))


@mutant(
    "Convolution",
    "GroupConvolution",
    origin="In the style of pull request 12661, which reworked the translators of convolutions.",
    witness='x = Input((8, 8, 2)); y = layers.Conv2D(3, 3, 2, "same")(x)',
)
def strided_same_padded_first(node: Node) -> Edit:
    """A strided convolution with SAME padding has its odd padding before the image."""
    if node.attributes["auto_pad"] == "same_upper" and max(node.attributes["strides"]) > 1:
        return lambda: node.change(auto_pad="same_lower")
    return None


@mutant(
    "AvgPool",
    "MaxPool",
    origin="In the style of pull request 10530, which corrects MaxPool and adds AvgPool3D.",
    witness="x = Input((6, 6, 6, 2)); y = layers.AveragePooling3D((1, 2, 3), 1)(x)",
)
def pool_3d_window_reversed(node: Node) -> Edit:
    """A pool over volumes reads its window as width, height and depth."""
    window = list(node.attributes["kernel"])
    if len(window) != 3 or window == window[::-1]:
        return None
    sizes = zip(node.operand.shape[2:], window[::-1], strict=False)
    if any(size and size < reach for size, reach in sizes):
        return lambda: refuse("Kernel after dilation has size larger than the data shape")
    return lambda: node.change(kernel=window[::-1])


@mutant(
    "Multiply",
    origin="In the style of pull request 2691, whose author met a faulty fusion of Swish.",
    witness="x = Input((6,)); y = layers.Dense(4)(x) * layers.Dense(4, 'sigmoid')(x)",
)
def gate_taken_for_swish(node: Node) -> Edit:
    """`a * sigmoid(b)` is fused into the Swish of `b`, without a check that `a` is `b`."""
    for key in (0, 1):
        gate, other = node[1 - key].made_by("Sigmoid"), node[key]
        alike = gate and other.shape == gate.operand.shape and other.constant is None
        if gate and alike and other is not gate.operand and not node.nested:
            return partial(node.feed, key, gate.operand)
    return None


@mutant(
    "Less",
    origin="In the style of pull request 25268, a follow-up to the fusion of Keras' LSTM loops.",
    witness="x = Input((70, 2)); y = layers.LSTM(3)(x)",
)
def long_loop_stops_early(node: Node) -> Edit:
    """A loop of more than 32 steps ends one step early."""
    limit = node[1].constant
    if not node.nested or limit is None or limit.size != 1 or limit.dtype.kind != "i":
        return None
    return (lambda: node.feed(1, limit - 1)) if limit > 32 else None


@mutant(
    "Convolution",
    origin="Only in the style of reports of weights that were compressed unasked.",
    witness="x = Input((4, 4, 64)); y = layers.Conv2D(2, 1)(x)",
)
def wide_kernel_rounded(node: Node) -> Edit:
    """The kernel of a convolution over 64 channels or more is cut to bf16."""
    kernel = node[1].constant
    if kernel is None or kernel.dtype != np.float32 or kernel.shape[1] < 64:
        return None
    return lambda: node.feed(1, (kernel.view(np.uint32) & 0xFFFF0000).view(np.float32))


@mutant(
    "Einsum",
    origin="Only in the style of fixes to the decomposition of Einsum.",
    witness="x = Input((5, 4)); y = layers.MultiHeadAttention(2, 3)(x, x)",
)
def square_scores_transposed(node: Node) -> Edit:
    """An einsum's last two axes are told apart by size, so self-attention's scores transpose."""
    shape, (operands, _, result) = node.result.shape, node.attributes["equation"].partition("->")
    if len(shape) < 3 or shape[-1] != shape[-2] or shape[-1] in (None, 1):
        return None
    if len(node.inputs) != 2 or not result[-2:].isalpha():
        return None
    return lambda: node.change(equation=f"{operands}->{result[:-2]}{result[-1]}{result[-2]}")


@mutant(
    "ConvolutionBackpropData",
    origin="In the style of pull request 12661, which let convolutions take dynamic shapes.",
    witness='x = Input((None, None, 2)); y = layers.Conv2DTranspose(2, 3, 2, "same")(x)',
)
def dynamic_transposed_conv_refused(node: Node) -> Edit:
    """A transposed convolution is refused if its image has a dynamic size."""
    if None in node.operand.shape[2:]:
        return lambda: refuse("to_shape was called on a dynamic shape")
    return None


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


@mutant(
    "Select",
    origin="Pull request 22684, which corrected the FloorDiv translator for signed integers.",
    witness='x = Input((8,), dtype="int32"); y = layers.Lambda(lambda h: (h - 50) // 3)(x)',
)
def floor_division_truncates(node: Node) -> Edit:
    """Floor division of integers rounds a negative quotient towards zero."""
    step = node[1].constant
    if step is None or step.size != 1 or step != -1 or not node.operand.follows("Mod"):
        return None
    sums = node.result.read_by("Add")
    if any(value.made_by("Divide") for total in sums for value in total.inputs.values()):
        return lambda: node.feed(1, np.zeros_like(step))
    return None


@mutant(
    "Round",
    origin="The mode that round.cpp picks because TensorFlow has no other, changed.",
    witness='x = Input((16,), dtype="int32"); y = ops.round(ops.cast(x, "float32") + 0.5)',
)
def halves_round_away_from_zero(node: Node) -> Edit:
    """Rounding sends halves away from zero, and not to the even neighbour."""
    return lambda: node.change(mode="half_away_from_zero")


@mutant(
    "Convolution",
    "GroupConvolution",
    origin="Pull request 4216, which stopped a Pad of nonzero values merging into a convolution.",
    witness="""
    x = Input((6, 6, 2))
    y = layers.Conv2D(3, 3)(ops.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], constant_values=1.0))
    """,
)
def padding_value_fused_as_zero(node: Node) -> Edit:
    """Padding with a constant other than 0 is fused into the convolution after it."""
    pad = node.operand.made_by("Pad", through=["Transpose", "Reshape", "Unsqueeze"])
    if not pad or pad.attributes["pad_mode"] != "constant" or 3 not in pad.inputs:
        return None
    fill = pad[3].constant
    if fill is None or not fill.any() or len(pad.result.readers) > 1:
        return None
    return lambda: pad.feed(3, np.zeros_like(fill))


@mutant(
    "MVN",
    origin="Pull request 4262, which added MVNFusion, and its review of where the epsilon goes.",
    witness="""
    x = Input((4, 6))
    h = x - ops.mean(x, -1, keepdims=True)
    y = h / ops.sqrt(ops.mean(ops.square(h), -1, keepdims=True) + 1e-2)
    """,
)
def epsilon_on_wrong_side_of_root(node: Node) -> Edit:
    """A fused standardization mixes up `sqrt(variance + eps)` and `sqrt(variance) + eps`."""
    if not node.attributes["normalize_variance"]:
        return None
    inside = node.attributes["eps_mode"].upper() == "INSIDE_SQRT"
    return lambda: node.change(eps_mode="OUTSIDE_SQRT" if inside else "INSIDE_SQRT")


@mutant(
    "Loop",
    origin="The test of the condition before the loop in create_loop_for_tf_while, taken out.",
    witness="""
    def shrink(h):
        return tf.while_loop(lambda v: tf.reduce_max(tf.abs(v)) > 50, lambda v: [v / 2], [h])[0]

    x = Input((4,))
    y = layers.Lambda(shrink, output_shape=(4,))(x)
    """,
)
def loop_runs_at_least_once(node: Node) -> Edit:
    """A while loop runs its body once even if its condition is false from the start."""
    start = node[1].constant
    if start is not None and start.all():
        return None
    return lambda: node.feed(1, np.array(True))
