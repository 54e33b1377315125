"""The remedies for non-max suppression."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from kconform.remedies.constants import constant
from kconform.remedies.replay import OldOp
from kconform.remedies.rules import rewrites

_OPERANDS = ("boxes", "scores", "max_output_size", "iou_threshold", "score_threshold")


@rewrites("count_kept_boxes", "NonMaxSuppressionV3")
def suppression(node: OldOp, *operands: Any) -> Any:
    given = dict(zip(_OPERANDS, operands, strict=True))
    kept, count = tf.raw_ops.NonMaxSuppressionV4(**given, pad_to_max_output_size=True)
    return tf.gather(kept, tf.range(count))


@rewrites("count_kept_boxes", "NonMaxSuppressionV5")
def soft_suppression(node: OldOp, *operands: Any) -> Any:
    if node.attr("pad_to_max_output_size"):
        return None
    given = dict(zip((*_OPERANDS, "soft_nms_sigma"), operands, strict=True))
    kept, scores, count = tf.raw_ops.NonMaxSuppressionV5(**given, pad_to_max_output_size=True)
    return [tf.gather(kept, tf.range(count)), tf.gather(scores, tf.range(count)), count]


@rewrites("no_overlap_limit", "NonMaxSuppressionV5")
def unlimited(node: OldOp, *operands: Any) -> Any:
    """TensorFlow ignores the limit once scores decay. No overlap is greater than 1."""
    if not constant(node.op.inputs[5]):
        return None
    *first, limit, least, sigma = operands
    return node.again(*first, tf.constant(1, limit.dtype), least, sigma)
