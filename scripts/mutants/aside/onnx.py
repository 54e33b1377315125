"""Regressions of tf2onnx that are kept aside."""

from __future__ import annotations

from scripts.mutants.artifacts.graph import Node
from scripts.mutants.mutant import Edit, mutant, refuse


@mutant(
    "Loop",
    origin="Issue 1229, in which a decoder's loop was refused for filling several tensor arrays.",
    witness="""
    def both(h):
        steps = tf.transpose(h, [1, 0, 2])
        pair = tf.map_fn(lambda v: (tf.sin(v), tf.cos(v)), steps, (tf.float32, tf.float32))
        return tf.transpose(pair[0] - pair[1], [1, 0, 2])

    x = Input((4, 3))
    y = layers.Lambda(both, output_shape=(4, 3))(x)
    """,
)
def second_scan_output_refused(node: Node) -> Edit:
    """A loop that stacks more than one sequence of results is refused."""
    # The first two operands are the trip count and the condition.
    carried = len(node.inputs.keys() - {0, 1})
    if len(node.outputs) - carried > 1:
        return lambda: refuse("a while loop may have only one scan output")
    return None


@mutant(
    "LRN",
    origin="The correction of alpha that a comment explains in math.py's LRN handler, taken out.",
    witness="""
    x = Input((4, 4, 8))
    y = layers.Lambda(lambda h: tf.nn.local_response_normalization(h, 2, 1.0, 0.1, 0.75))(x)
    """,
)
def response_alpha_not_scaled(node: Node) -> Edit:
    """Local response normalization keeps TensorFlow's alpha, which ONNX divides by the window."""
    alpha, size = node.attributes["alpha"], node.attributes["size"]
    return (lambda: node.change(alpha=alpha / size)) if size > 1 else None


@mutant(
    "Softmax",
    origin="The remapping of the axis in transpose_optimizer.py's Softmax handler, taken out.",
    witness='x = Input((6, 6, 2)); y = layers.Conv2D(3, 3, activation="softmax")(x)',
)
def softmax_axis_stays_last(node: Node) -> Edit:
    """A softmax over an image's channels moves to channels-first, and keeps the last axis."""
    moved = node.attributes.get("axis") == 1 and len(node.operand.shape) >= 4
    if moved and node.operand.follows("Conv", "ConvTranspose"):
        return lambda: node.change(axis=-1)
    return None
