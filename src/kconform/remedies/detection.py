"""The remedies for non-max suppression."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from kconform.remedies.constants import constant
from kconform.remedies.replay import OldOp
from kconform.remedies.rules import rewrites, size

#: The score given to a box that is suppressed or taken. With minus infinity, OpenVINO keeps it.
_GONE = -3e38
_OPERANDS = ("boxes", "scores", "max_output_size", "iou_threshold", "score_threshold")
#: The position of `soft_nms_sigma` among the operands of NonMaxSuppressionV5.
_SIGMA = 5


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
def decaying_suppression(node: OldOp, boxes: Any, scores: Any, most: Any, *limits: Any) -> Any:
    """Suppress softly in a loop. Each trip keeps the best box, and lowers its neighbours' scores.

    TensorFlow ignores the limit on the overlap here. Even a limit of 1 would not do for LiteRT,
    which then still drops a box that equals a better one.
    """
    _, least, sigma = limits
    if scores.dtype != tf.float32 or not constant(node.op.inputs[_SIGMA]):
        return None
    boxes, places = tf.expand_dims(boxes, 0), tf.range(size(scores, 0))

    def keep_best(count: Any, left: Any, decayed: Any, picks: Any, kept: Any) -> list[Any]:
        pick = tf.reshape(tf.argmax(left, 0, tf.int32), [1])
        is_next = tf.equal(tf.range(most), count)
        picks += pick * tf.cast(is_next, tf.int32)
        kept = tf.where(is_next, tf.gather(decayed, pick), kept)
        # It is repeated for each box, since LiteRT does not broadcast a maximum with fixed zeros.
        best = tf.gather(boxes, tf.zeros_like(places) + pick, axis=1)
        overlaps = tf.reshape(_overlaps(best, boxes), [-1])
        decayed *= tf.exp(-0.5 / sigma * overlaps * overlaps)
        # A negative score rises as it decays, but TensorFlow leaves it in its place in the order.
        left = tf.minimum(left, decayed)
        left = tf.where((left > least) & tf.not_equal(places, pick), left, _GONE)
        return [count + 1, left, decayed, picks, kept]

    start = [
        tf.constant(0),
        tf.where(scores > least, scores, _GONE),
        scores,
        tf.zeros([most], tf.int32),
        tf.zeros([most], scores.dtype),
    ]
    count, *_, picks, kept = tf.while_loop(
        lambda count, left, *_: (count < most) & (tf.reduce_max(left) > _GONE),
        keep_best,
        start,
        [tf.TensorShape([None] * each.shape.rank) for each in start],
    )
    if node.attr("pad_to_max_output_size"):
        return [picks, kept, count]
    return [tf.gather(picks, tf.range(count)), tf.gather(kept, tf.range(count)), count]


@rewrites("suppress_in_a_loop", "CombinedNonMaxSuppression")
def combined_suppression(node: OldOp, boxes: Any, scores: Any, *limits: Any) -> Any:
    """Suppress boxes in a loop. Each trip keeps the best box that is left, of any class."""
    per_class, total, overlap, least = map(constant, limits)
    classes, variants = scores.shape[2], boxes.shape[2]
    if any(each is None for each in (per_class, total, overlap, least, classes, variants)):
        return None
    total = int(min(total, per_class * classes) if node.attr("pad_per_class") else total)
    rows, count = size(scores, 0), size(scores, 1)
    # Both are ordered class by class, so a pick is `class * count + box`.
    boxes = tf.reshape(tf.transpose(boxes, [0, 2, 1, 3]), [-1, count, 4])
    scores = tf.transpose(scores, [0, 2, 1])

    def sets_of(kinds: Any) -> Any:
        """Return the row of `boxes` for each of these classes. All classes may share one row."""
        return tf.expand_dims(tf.range(rows), 1) * variants + tf.minimum(kinds, variants - 1)

    def boxes_at(picks: Any) -> Any:
        kinds = picks // count
        return tf.gather(tf.reshape(boxes, [-1, 4]), (sets_of(kinds) - kinds) * count + picks)

    def keep_best(trip: Any, left: Any, taken: Any, picks: Any, kept: Any) -> list[Any]:
        flat = tf.reshape(left, [rows, classes * count])
        pick = tf.expand_dims(tf.argmax(flat, 1, tf.int32), 1)
        kind = pick // count
        is_own = tf.equal(tf.range(classes), kind)
        taken += tf.cast(is_own, tf.int32)
        rivals = tf.gather(boxes, tf.reshape(sets_of(kind), [-1]))
        beaten = _overlaps(boxes_at(pick), rivals) > overlap
        beaten |= tf.equal(tf.range(count), pick - kind * count)
        gone = (is_own[:, :, None] & beaten[:, None, :]) | (taken >= per_class)[:, :, None]
        picks += pick * tf.cast(tf.equal(tf.range(total), trip), tf.int32)
        kept += tf.cast(tf.reduce_max(flat, 1) > _GONE, tf.int32)
        return [trip + 1, tf.where(gone, _GONE, left), taken, picks, kept]

    start = [
        tf.constant(0),
        tf.where(scores > least, scores, _GONE),
        tf.zeros([rows, classes], tf.int32),
        tf.zeros([rows, total], tf.int32),
        tf.zeros([rows], tf.int32),
    ]
    *_, picks, kept = tf.while_loop(
        lambda trip, left, *_: (trip < total) & (tf.reduce_max(left) > _GONE),
        keep_best,
        start,
        [tf.TensorShape([None] * each.shape.rank) for each in start],
    )
    is_kept = tf.range(total) < tf.expand_dims(kept, 1)
    places = tf.expand_dims(tf.range(rows), 1) * classes * count + picks
    corners = boxes_at(picks)
    if node.attr("clip_boxes"):
        corners = tf.clip_by_value(corners, 0.0, 1.0)
    return [
        tf.where(is_kept[:, :, None], corners, 0.0),
        tf.where(is_kept, tf.gather(tf.reshape(scores, [-1]), places), 0.0),
        tf.where(is_kept, tf.cast(picks // count, tf.float32), 0.0),
        kept,
    ]


def _overlaps(box: Any, others: Any) -> Any:
    """Return the intersection over the union. A box is given by any two opposite corners."""

    def extent(boxes: Any) -> tuple[Any, Any]:
        first, second = tf.split(boxes, 2, 2)
        return tf.minimum(first, second), tf.maximum(first, second)

    def area(low: Any, high: Any) -> Any:
        height, width = tf.unstack(tf.maximum(high - low, 0.0), 2, 2)
        return height * width

    (low, high), (lows, highs) = extent(box), extent(others)
    shared = area(tf.maximum(low, lows), tf.minimum(high, highs))
    union = area(low, high) + area(lows, highs) - shared
    return shared / tf.where(union > 0, union, 1.0)
