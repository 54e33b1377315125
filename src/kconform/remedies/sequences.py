"""Remedies for the ops of decoders: writing a cache, and reading characters from CTC scores."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from kconform.remedies.replay import OldOp
from kconform.remedies.rules import rewrites, size


@rewrites("update_by_gather", "XlaDynamicUpdateSlice")
def update_slice(node: OldOp, x: Any, update: Any, starts: Any) -> Any:
    """Gather the update out to the size of `x`, and choose between the two with a mask.

    As in XLA, a start that is out of range is moved until the update fits.
    """
    rank = x.shape.rank
    if rank is None or update.shape.rank is None:
        return None
    # These are the axes on which the update may be shorter than x. Any dynamic axis is one.
    axes = [a for a in range(rank) if x.shape[a] is None or x.shape[a] != update.shape[a]]
    inside = None
    for axis in axes:
        length, count = size(x, axis), size(update, axis)
        start = tf.minimum(tf.maximum(tf.cast(starts[axis], tf.int32), 0), length - count)
        places = tf.range(length) - start
        near = tf.minimum(tf.maximum(places, 0), count - 1)
        update = tf.gather(update, near, axis=axis)
        written = tf.reshape(tf.equal(near, places), [-1] + [1] * (rank - 1 - axis))
        inside = written if inside is None else inside & written
    return tf.identity(update) if inside is None else tf.where(inside, update, x)


@rewrites("greedy_ctc_by_argmax", "CTCGreedyDecoder")
def greedy_ctc(node: OldOp, scores: Any, lengths: Any) -> Any:
    scores = tf.transpose(scores, [1, 0, 2])
    blank = node.attr("blank_index")
    if blank < 0:
        blank += size(scores, 2)
    best = tf.argmax(scores, 2, tf.int32)
    given = tf.range(size(scores, 1))[None] < lengths[:, None]
    kept = given & tf.not_equal(best, blank)
    if node.attr("merge_repeated"):
        kept &= tf.not_equal(best, tf.pad(best + 1, [[0, 0], [1, 0]])[:, :-1] - 1)
    counts = tf.cumsum(tf.cast(kept, tf.int32), 1)
    found = tf.where(kept)
    places = tf.cast(tf.gather_nd(counts - 1, found), tf.int64)
    sure = tf.where(given, tf.reduce_max(scores, 2), tf.zeros((), scores.dtype))
    return [
        tf.stack([found[:, 0], places], 1),
        tf.cast(tf.gather_nd(best, found), tf.int64),
        tf.cast(tf.stack([size(scores, 0), tf.reduce_max(counts)]), tf.int64),
        -tf.reduce_sum(sure, 1, keepdims=True),
    ]
