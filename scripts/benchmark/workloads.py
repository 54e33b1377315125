"""For each remedy whose ops also run without it: those ops alone, at a size that models have."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

_RNG = np.random.default_rng(0)


class Workload(NamedTuple):
    function: Callable[..., Any]
    operands: tuple[Any, ...]


def _floats(*shape: int) -> Any:
    return _RNG.uniform(0.1, 2, shape).astype("float32")


def _integers(top: int, *shape: int) -> Any:
    return _RNG.integers(1, top, shape, "int32")


def _exchanging(x: Any) -> Any:
    def trip(i: Any, a: Any, b: Any) -> tuple[Any, Any, Any]:
        return i + 1, tf.tanh(a + b), a

    return tf.while_loop(lambda i, a, b: i < 20, trip, (0, x, x * 2))[1]


def _as_bytes(x: Any) -> Any:
    return tf.cast(tf.cast(x, tf.uint8) * 3 + 1, tf.int32)


def _suppressed(boxes: Any, sigma: float) -> Any:
    arguments = boxes, boxes[:, 0], 100, 0.5, 0.0, sigma
    return tf.image.non_max_suppression_with_scores(*arguments)[0]


_ROWS, _IMAGES, _COUNTS = _floats(128, 768), _floats(1, 56, 56, 32), _integers(99, 128, 768)
_KERNEL, _MATRIX = _floats(3, 3, 32, 32), _integers(99, 768, 768).astype("int8")
_BOXES = _floats(100, 4) / 2
_PLACES = _RNG.permutation(1000)[:128, None].astype("int32")


def _on_rows(function: Callable[..., Any]) -> Workload:
    return Workload(function, (_ROWS,))


def _on_images(function: Callable[..., Any]) -> Workload:
    return Workload(function, (_IMAGES,))


def _on_counts(function: Callable[..., Any]) -> Workload:
    return Workload(function, (_COUNTS,))


WORKLOADS = {
    "broadcast_by_tile": _on_rows(lambda x: tf.maximum(x[:, :1], tf.zeros(768))),
    "channels_last": _on_images(lambda x: tf.nn.bias_add(x, _floats(56), "NCHW")),
    "clamped_classes": Workload(lambda n: tf.one_hot(n, 99), (_COUNTS[:8].astype("int64"),)),
    "clamped_shift": _on_counts(lambda n: tf.bitwise.right_shift(n, n)),
    "copy_carried_values": _on_rows(_exchanging),
    "corrected_floor_division": _on_counts(lambda n: n // 7),
    "count_by_comparison": Workload(lambda n: tf.one_hot(n, 1000), (_integers(1000, 128),)),
    "crop_by_gather": _on_images(lambda x: tf.image.crop_and_resize(x, _BOXES, [0] * 100, (7, 7))),
    "count_kept_boxes": Workload(lambda boxes: _suppressed(boxes, 0.0), (_floats(2000, 4),)),
    "exact_remainder": _on_rows(lambda x: x % 0.3),
    "expm1_by_tanh": _on_rows(tf.math.expm1),
    "fft_by_matrices": Workload(lambda x: tf.math.real(tf.signal.rfft(x)), (_floats(128, 512),)),
    "flat_gather": _on_rows(lambda x: tf.gather(x[:1], _PLACES[:, 0] * 0)),
    "float32": Workload(lambda x: x / 3, (_ROWS.astype("float16"),)),
    "float_tests_by_comparison": _on_rows(lambda x: tf.cast(tf.math.is_inf(x), tf.float32)),
    "greater_as_less": _on_rows(lambda x: tf.cast(x > 1, tf.float32)),
    "guarded_log": _on_rows(tf.math.log),
    "int8_in_floats": _on_counts(
        lambda n: tf.matmul(tf.cast(n, tf.int8), _MATRIX, output_type=tf.int32)
    ),
    "integers_in_int32": _on_counts(_as_bytes),
    "less_by_negation": _on_counts(lambda n: tf.cast(n < n[:1], tf.float32)),
    "log_softmax_by_hand": _on_rows(tf.nn.log_softmax),
    "lrn_by_hand": _on_images(lambda x: tf.nn.lrn(x, 2)),
    "move_by_gather": _on_images(lambda x: tf.tile(x, [1, 2, 1, 1])),
    "nearest_by_gather": _on_images(lambda x: tf.image.resize(x, (84, 84), "nearest")),
    "no_overlap_limit": Workload(lambda boxes: _suppressed(boxes, 0.5), (_floats(2000, 4),)),
    "no_tensor_lists": _on_rows(lambda x: tf.scan(lambda h, row: tf.tanh(h + row), x)),
    "powers_by_products": _on_counts(lambda n: n**3),
    "reduce_in_pairs": _on_counts(lambda n: tf.reduce_sum(n, 1)),
    "refined_division": _on_counts(lambda n: n // 7),
    "remainder_by_floor": _on_rows(lambda x: tf.truncatemod(x, 0.3)),
    "repeated_remainder": _on_rows(lambda x: x % 0.3),
    "resize_by_matrices": _on_images(lambda x: tf.image.resize(x, (84, 84))),
    "rgb_by_hand": _on_images(lambda x: tf.image.hsv_to_rgb(x[..., :3])),
    "roots_by_power": _on_rows(tf.math.rsqrt),
    "scatter_by_gather": Workload(
        lambda x, rows: tf.tensor_scatter_nd_update(x, _PLACES, rows), (_floats(1000, 768), _ROWS)
    ),
    "scatter_by_sums": _on_rows(lambda x: tf.scatter_nd(_PLACES, x, [1000, 768])),
    "select_by_gather": _on_rows(lambda x: tf.where(x > 1, x, -x)),
    "sigmoid_by_exp": _on_rows(tf.sigmoid),
    "signed_atan2": _on_rows(lambda x: tf.atan2(x, 1 - x)),
    "slice_by_gather": _on_rows(lambda x: x[:, 700:-900:-1]),
    "stable_softplus": _on_rows(tf.nn.softplus),
    "stated_sizes": _on_rows(lambda x: tf.repeat(x, 2, axis=1)),
    "top_k_by_halves": _on_counts(lambda n: tf.math.top_k(n, 10).values),
    "transposed_by_convolution": _on_images(
        lambda x: tf.nn.conv2d_transpose(x, _KERNEL, (1, 224, 224, 32), 4)
    ),
    "unfused": _on_images(lambda x: tf.nn.relu(tf.nn.conv2d(x, _KERNEL, 1, "SAME"))),
    "whole_quotients": _on_rows(lambda x: x // 0.3),
    "zeros_if_empty": _on_images(
        lambda x: tf.nn.conv2d_transpose(x, _KERNEL, (1, 58, 58, 32), 1, "VALID")
    ),
    "zeros_like_operand": _on_rows(lambda x: x * 0 + tf.tanh(x)),
}
