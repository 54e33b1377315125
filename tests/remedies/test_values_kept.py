"""Each remedy leaves the values in TensorFlow as they were, and does away with its ops."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from remedied import EDGES, Remedied, bools, floats, integers, ordinary, tf
from tensorflow.compiler.tf2xla.python import xla

from kconform.remedies import FLOAT32, PREDICTIONS, REMEDIES, rules
from kconform.remedies.barriers import own_copies, tied
from kconform.remedies.trace import walk

pytestmark = [pytest.mark.toolchains, pytest.mark.xdist_group("tensorflow")]

#: A few roundings of float32.
CLOSE = 2e-6
FINITE = [edge for edge in EDGES if np.isfinite(edge)]
#: All but the two that the price of `rsqrt_in_floats` names.
UNPRICED = [edge for edge in EDGES if str(edge) not in ("-0.0", "-inf")]
IMAGE, VOLUME = ordinary(2, 5, 4, 4), ordinary(2, 4, 3, 5, 2)
#: Most of these are equal once they are rounded to float32.
_CLOSE = [1.0, 1 + 2**-52, 1 - 2**-53, 1 + 2**-26, 1 + 2**-26 + 2**-52, -3.0, np.inf, -np.inf]
CLOSE_DOUBLES = arrays("float64", (2, 8), elements=st.sampled_from(_CLOSE), fill=st.nothing())
TAIL = arrays("float32", 8, elements=st.floats(1.5, 2.5, width=32))
raw = tf.raw_ops


@dataclass
class Use:
    remedy: str
    function: Any
    operands: tuple
    #: The type of op that must be gone afterwards, if one must.
    gone: str = ""
    rtol: float = 0.0
    atol: float = 0.0


def kernel(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype("float32")


def function_of_floats(remedy, op, arity=1, atol=0.0):
    return Use(remedy, _BY_NAME[op], (floats(2, 8),) * arity, op, CLOSE, atol)


def keras_argmax(x):
    negative = tf.bitwise.bitwise_and(tf.bitcast(x, tf.int32), tf.int32.min) < 0
    x = tf.where(tf.equal(x, 0.0) & negative, -np.finfo("float32").tiny, x)
    return tf.argmax(x, -1), tf.argmin(x, -1)


def keras_int8_dense(x):
    levels = tf.cast(tf.clip_by_value(tf.round(x * 70), -127, 127), tf.int8)
    weights = (kernel(4, 3) * 127).astype("int8")
    rows = tf.cast(tf.gather(weights, tf.argmax(x[:, :4], 1)), tf.float32)
    return tf.matmul(tf.reshape(levels, [-1, 4]), weights, output_type=tf.int32), rows


def filled(x, trips, length, element_shape=None):
    def step(i, h, items):
        return i + 1, tf.sin(h) + x, items.write(i, h[0] if element_shape else h)

    items = tf.TensorArray(tf.float32, length, element_shape=element_shape or x.shape)
    _, last, items = tf.while_loop(lambda i, *_: i < trips, step, (0, x, items))
    return last, items.stack()


def compiled(function):
    return lambda x: tf.function(function, jit_compile=True)(x)


#: TensorFlow does not say which of two equal scores wins.
DISTINCT = st.integers(0, 999).map(
    lambda seed: np.random.default_rng(seed).uniform(-0.2, 1.2, (3, 12, 2, 5)).astype("float32")
)


def combined(x, shared=True, iou_threshold=0.2, **how):
    boxes = x[:, :, : 1 if shared else 2, :4]
    return list(tf.image.combined_non_max_suppression(boxes, x[..., 4], 3, 8, iou_threshold, **how))


def counted(x, limit=3):
    def step(i, h):
        return i + 1, tf.sin(h) + x

    return tf.while_loop(lambda i, h: i < 5, step, (0, x), maximum_iterations=limit)[1]


def exchanging(x):
    def step(i, h, g, n, m):
        return i + 1, tf.sin(g), h, m + i, n

    return tf.while_loop(lambda i, *_: i < 3, step, (0, x, x * 2, 5, 7))[1:]


def scanned(x, reverse=False):
    return tf.scan(lambda h, row: tf.tanh(h + row), tf.transpose(x, [1, 0, 2]), reverse=reverse)


def embedded(ids):
    return tf.gather(WEIGHTS, ids % 3)


def resized(x, half):
    size = tf.shape(x)[1:3] * [2, 1] - 1
    return raw.ResizeBilinear(images=x, size=size, half_pixel_centers=half)


def spectrum(x, length):
    waves = tf.signal.rfft(x, [length])
    return tf.math.real(waves), tf.math.imag(waves), tf.abs(waves), tf.math.imag(waves * 1j)


def of_complex(function, real, imaginary):
    return function(tf.complex(real, imaginary))


def patched(width, stride, rate, padding, x):
    sizes = ([1, width, width + 1, 1], [1, stride, 1, 1], [1, rate, 1, 1])
    return tf.image.extract_patches(x, *sizes, padding)


WARP = "ImageProjectiveTransformV3"
SOFT = "NonMaxSuppressionV5"


def warped(way, mode, x):
    """Far beyond each edge, on halves, and through a projection of zero."""
    matrices = [[4.5, 0.25, -9.5, -0.5, 5.25, -12.5, 0, 0], [1, 0.25, 0.5, 0, 1, -1.5, -0.5, 0.25]]
    how = {"output_shape": [7, 6], "fill_value": 0.75, "interpolation": way, "fill_mode": mode}
    return raw.ImageProjectiveTransformV3(images=x, transforms=tf.constant(matrices), **how)


CTC = (ordinary(6, 2, 3), integers("int32", 2, low=0, high=6))


def decoded(scores, lengths, **how):
    [found], sums = tf.nn.ctc_greedy_decoder(scores, lengths, **how)
    return found.indices, found.values, found.dense_shape, sums


def searched(x, side):
    return tf.searchsorted([[-1.0, 0.0, 0.0, 2.0]], tf.round(x), side)


def scattered(updates):
    return tf.scatter_nd([[1, 2], [0, 1], [1, 2]], updates, [2, 3, 2])


def suppressed(rows, sigma=None):
    given = rows[:, :4], rows[:, 4], 5, 0.1, -1.0
    if sigma is None:
        return tf.image.non_max_suppression(*given)
    return tf.image.non_max_suppression_with_scores(*given, sigma)


def cropped(method, size, x):
    boxes = [[0.1, 0.2, 0.8, 0.9], [0, 0, 1, 1], [0.9, 0.8, 0.1, 0.2], [-0.3, 0.4, 0.7, 1.3]]
    return tf.image.crop_and_resize(x, boxes, [0, 1, 1, 0], size, method, 0.5)


def dilated(x):
    margins = [[0, 0], [1, 1], [2, 0]]
    spread = tf.space_to_batch(x, [1, 2, 2], margins)
    return spread, tf.batch_to_space(spread * 2, [1, 2, 2], margins)


def grown(x):
    def step(i, items):
        return i + 1, items.write(i, x[0] + tf.cast(i, x.dtype))

    items = tf.TensorArray(x.dtype, size=0, dynamic_size=True)
    return tf.while_loop(lambda i, items: i <= tf.shape(x)[0], step, (0, items))[1].stack()


def looked_up(keys):
    pairs = (tf.constant(each, tf.int64) for each in (keys, range(10, 10 + len(keys))))
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(*pairs), -1).lookup


def written(x, **array):
    """Out of order, with one place written twice and one not at all, and a read in between."""

    def step(i, items):
        items = items.write(tf.gather([2, 0, 2], i), x[0] + tf.cast(i, x.dtype))
        return i + 1, items.write(3, items.read(2) * 2)

    items = tf.TensorArray(x.dtype, clear_after_read=False, **array)
    return tf.while_loop(lambda i, items: i < 3, step, (0, items))[1].stack()


def transposed(size, stride, padding, data_format="NHWC"):
    def call(x):
        grown = [n * stride + max(size - stride, 0) * (padding == "VALID") for n in x.shape[1:3]]
        shape, strides = [tf.shape(x)[0], *grown, 3], [1, stride, stride, 1]
        if data_format == "NCHW":
            x, strides = tf.transpose(x, [0, 3, 1, 2]), [1, 1, stride, stride]
            shape = [shape[0], 3, *grown]
        weights = kernel(size, size, 3, 4)
        return tf.nn.conv2d_transpose(x, weights, shape, strides, padding, data_format)

    return compiled(call) if data_format == "NCHW" else call


def in_half(x):
    hidden = tf.cast(x, tf.float16) @ tf.constant(kernel(8, 3), tf.float16)
    return tf.cast(counted(tf.tanh(hidden)), tf.float32)


def fixed_and_idle(x):
    wide = tf.cond(tf.shape(x)[1] > 3, lambda: x + 1, lambda: x - 1)
    return tf.while_loop(lambda i, h: i < 0, lambda i, h: (i + 1, h * 2), (0, wide))[1]


_BY_NAME = {
    **{"Erfc": tf.math.erfc, "IsNan": tf.math.is_nan, "IsInf": tf.math.is_inf},
    **{"IsFinite": tf.math.is_finite, "Greater": tf.greater, "GreaterEqual": tf.greater_equal},
    **{"Tan": tf.tan, "Atan": tf.atan, "Asin": tf.asin, "Acos": tf.acos, "Atan2": tf.atan2},
    **{"Cosh": tf.cosh, "Sinh": tf.sinh, "Atanh": tf.atanh, "Asinh": tf.asinh, "Acosh": tf.acosh},
    **{"Expm1": tf.math.expm1, "Log1p": tf.math.log1p, "Sigmoid": tf.sigmoid},
    **{"Softplus": tf.math.softplus, "Reciprocal": tf.math.reciprocal, "Sqrt": tf.sqrt},
    **{"Rsqrt": tf.math.rsqrt, "DivNoNan": tf.math.divide_no_nan, "TruncateMod": tf.truncatemod},
    **{"Square": tf.square, "SquaredDifference": tf.math.squared_difference},
    **{"Relu": tf.nn.relu, "Relu6": tf.nn.relu6},
}
CAPTURED = tf.constant(kernel(200, 8))
WEIGHTS = tf.Variable(kernel(3, 2))
TINY = float(np.finfo("float32").tiny)
ROW, INTS = floats(2, 8), integers("int32", 2, 8)
BYTES = integers("uint8", 2, 8)
USES = [
    Use("mean_by_sum", lambda x: tf.reduce_mean(x, [0, -1]), (IMAGE,), "Mean", CLOSE, 1e-6),
    Use(
        "mild_mask",
        lambda x: tf.nn.softmax(tf.where(x > 0, x, -2e38)),
        (ordinary(2, 8),),
        "",
        CLOSE,
        3e-9,
    ),
    *(
        Use(
            "compare_by_difference",
            partial(lambda op, a, b: op(x=a, y=b), vars(raw)[op]),
            (INTS, INTS),
            op,
        )
        for op in ("Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual")
    ),
    Use("own_operand", lambda x: (tf.reduce_max(x, 1), tf.reduce_min(x)), (ordinary(2, 8),)),
    Use("own_operand", lambda x: tf.clip_by_value(x, -1, 0.5), (ordinary(2, 8),), atol=1e-37),
    Use(
        "bias_by_addition",
        lambda x: tf.nn.bias_add(x, tf.range(8)),
        (integers("int32", 2, 8),),
        "BiasAdd",
    ),
    Use("int8_in_floats", keras_int8_dense, (ordinary(2, 8),)),
    Use("plain_argmax", keras_argmax, (ordinary(4, 3),), "Bitcast"),
    Use(
        "argmax_without_bitcast",
        keras_argmax,
        (floats(4, 3, edges=EDGES[:4] * 4 + EDGES),),
        "Bitcast",
    ),
    function_of_floats("erfc_by_erf", "Erfc", atol=2e-7),
    Use("erfc_by_erf", lambda x: tf.math.erfc(tf.cast(x, tf.float16)), (TAIL,), rtol=2e-3),
    function_of_floats("squares_by_product", "Square"),
    function_of_floats("squares_by_product", "SquaredDifference", 2),
    *(function_of_floats("float_tests_by_comparison", op) for op in ("IsNan", "IsInf", "IsFinite")),
    *(function_of_floats("greater_as_less", op, 2) for op in ("Greater", "GreaterEqual")),
    *(function_of_floats("circular_functions", op) for op in ("Tan", "Atan", "Asin", "Acos")),
    *(
        function_of_floats("hyperbolic_functions", op)
        for op in ("Cosh", "Sinh", "Atanh", "Asinh", "Acosh")
    ),
    function_of_floats("expm1_by_tanh", "Expm1"),
    function_of_floats("log1p_by_log", "Log1p"),
    *(function_of_floats("relu_by_maximum", op) for op in ("Relu", "Relu6")),
    function_of_floats("sigmoid_by_exp", "Sigmoid", atol=TINY),
    # exp(-x) overflows float16 here. The results are subnormal, and so 2**-24 apart.
    Use("sigmoid_by_exp", lambda x: tf.sigmoid(tf.cast(x - 14, tf.float16)), (TAIL,), atol=2**-24),
    function_of_floats("stable_softplus", "Softplus", atol=TINY),
    function_of_floats("stable_softplus", "Log1p"),
    Use(
        "log_softmax_by_hand",
        tf.nn.log_softmax,
        (floats(2, 4, edges=FINITE),),
        "LogSoftmax",
        CLOSE,
        CLOSE,
    ),
    function_of_floats("reciprocal_by_division", "Reciprocal", atol=TINY),
    Use("reciprocal_by_division", lambda x: 1.0 / x, (ROW,), atol=TINY),
    *(function_of_floats("roots_by_power", op) for op in ("Sqrt", "Rsqrt")),
    Use("rsqrt_in_floats", tf.math.rsqrt, (floats(2, 8, edges=UNPRICED),), rtol=CLOSE),
    *(Use("guarded_log", each, (ROW,), rtol=CLOSE) for each in (tf.math.log, tf.math.log1p)),
    function_of_floats("guarded_division", "DivNoNan", 2),
    Use("signed_atan2", tf.atan2, (ROW, ROW), rtol=CLOSE, atol=TINY),
    function_of_floats("atan2_by_atan", "Atan2", 2, atol=TINY),
    *(
        Use(
            "corrected_floor_division",
            each,
            (integers(dtype, 2, 8), integers(dtype, 2, 8, never=(0, -1))),
            op,
        )
        for each, op in ((tf.math.floordiv, "FloorDiv"), (tf.math.floormod, "FloorMod"))
        for dtype in ("int32", "int64")
    ),
    *(
        Use("refined_division", each, (integers(dtype, 2, 8), integers(dtype, 2, 8, never=(0, -1))))
        for each in (tf.math.floordiv, tf.math.floormod, tf.truncatediv, tf.truncatemod)
        for dtype in ("int32", "int64")
    ),
    Use("whole_quotients", tf.math.floordiv, (floats(2, 8), floats(2, 8))),
    Use("powers_by_products", lambda x: [x**2, x**11], (integers("int32", 2, 8),), "Pow"),
    function_of_floats("remainder_by_floor", "TruncateMod", 2),
    Use(
        "reduce_in_pairs",
        partial(tf.reduce_sum, axis=(1, -1)),
        (integers("int64", 2, 3, 5),),
        "Sum",
    ),
    *(
        Use("reduce_in_pairs", partial(reduce, axis=(0, 2)), (integers("int32", 5, 2, 3),))
        for reduce in (tf.reduce_sum, tf.reduce_max, tf.reduce_min)
    ),
    Use("reduce_in_pairs", partial(tf.reduce_prod, axis=1, keepdims=True), (INTS,), "Prod"),
    Use("reduce_in_pairs", partial(tf.reduce_max, axis=-1), (integers("int32", 2, 7),), "Max"),
    Use(
        "matmul_by_products",
        partial(tf.matmul, transpose_b=True),
        (integers("int32", 2, 3, 4),) * 2,
        "BatchMatMulV2",
    ),
    *(
        Use("clamped_shift", each, (integers(dtype, 2, 8), integers(dtype, 2, 8, low=low, high=70)))
        for each in (tf.bitwise.left_shift, tf.bitwise.right_shift)
        for dtype, low in (("uint8", 0), ("int32", -9), ("int64", -9))
    ),
    Use("exact_remainder", tf.math.floormod, (ROW, ROW)),
    Use("repeated_remainder", tf.math.floormod, (ROW, ROW)),
    Use("clamped_classes", partial(tf.one_hot, depth=4), (integers("int64", 2, 8),)),
    Use("less_by_negation", tf.less, (INTS, INTS), "Less"),
    Use("less_by_negation", tf.greater, (INTS, INTS), "Greater"),
    Use("top_k_by_halves", partial(tf.math.top_k, k=5), (INTS,)),
    Use("top_k_by_halves", partial(tf.math.top_k, k=5), (CLOSE_DOUBLES,)),
    *(
        Use(
            "cumprod_by_steps",
            partial(tf.math.cumprod, axis=1, exclusive=e, reverse=r),
            (ROW,),
            "Cumprod",
            CLOSE,
            TINY,
        )
        for e, r in ((False, False), (True, True))
    ),
    *(
        Use("count_by_comparison", partial(tf.one_hot, depth=4, axis=axis), (INTS,), "OneHot")
        for axis in (-1, 1)
    ),
    *(
        Use(
            "count_by_comparison",
            partial(tf.math.bincount, minlength=4, maxlength=5, axis=-1, binary_output=binary),
            (integers("int32", 2, 8, low=0, high=6),),
            "DenseBincount",
        )
        for binary in (False, True)
    ),
    Use(
        "count_by_comparison",
        lambda x: raw.Bucketize(input=x, boundaries=[-1, 0, 0.25, 2]),
        (ROW,),
        "Bucketize",
    ),
    *(
        Use(
            "shifts_by_arithmetic",
            each,
            (integers(dtype, 2, 8), integers(dtype, 2, 8, low=0, high=70) | integers(dtype, 2, 8)),
            op,
        )
        for each, op in (
            (tf.bitwise.left_shift, "LeftShift"),
            (tf.bitwise.right_shift, "RightShift"),
        )
        for dtype in ("uint8", "int32", "int64")
    ),
    Use("bools_by_logic", lambda x: tf.cast(x, tf.bool), (ROW,), "Cast"),
    Use("bools_by_logic", lambda a, b: (a == b, a != b), (bools(2, 4), bools(2, 1)), "Equal"),
    Use("bools_by_logic", tf.where, (bools(2, 4),) * 3, "SelectV2"),
    Use(
        "integers_in_int32",
        lambda a, b: (a + b, a - b, a * b, a < b, tf.reduce_max(a, 1)),
        (BYTES, BYTES),
    ),
    Use(
        "integers_in_int32",
        lambda a, b: (a // b, a % b, tf.pad(a, [[0, 0], [1, 2]])),
        (BYTES, integers("uint8", 2, 8, low=1)),
    ),
    Use(FLOAT32, in_half, (ordinary(2, 8),), "Cast", atol=0.03),
    Use("move_by_gather", partial(tf.roll, shift=[-3, 11], axis=[0, -1]), (floats(4, 8),), "Roll"),
    Use("move_by_gather", partial(tf.reverse, axis=[0, -1]), (ROW,), "ReverseV2"),
    *(
        Use(
            "move_by_gather",
            partial(tf.pad, paddings=[[0, 0], [3, 1]], mode=mode),
            (ROW,),
            "MirrorPad",
        )
        for mode in ("SYMMETRIC", "REFLECT")
    ),
    Use(
        "move_by_gather", partial(tf.linalg.diag_part, k=-1), (floats(2, 4, 2),), "MatrixDiagPartV3"
    ),
    Use("move_by_gather", partial(tf.squeeze, axis=[1, -2]), (floats(2, 1, 1, 3),), "Squeeze"),
    Use(
        "move_by_gather",
        partial(tf.pad, paddings=[[0, 0], [3, 1]], constant_values=7),
        (INTS,),
        "PadV2",
    ),
    Use("diagonal_by_selection", tf.linalg.diag, (floats(2, 3),), "MatrixDiagV3"),
    Use(
        "broadcast_by_tile",
        lambda x: tf.broadcast_to(x, [3, tf.shape(x)[0], 4]),
        (floats(2, 1),),
        "BroadcastTo",
    ),
    Use(
        "broadcast_by_tile",
        lambda x: tf.maximum(np.zeros((4, 1, 3), "f"), x),
        (floats(2, 1),),
        "Maximum",
    ),
    Use(
        "select_by_gather", tf.compat.v1.where, (bools(2, 8), floats(2, 8), floats(2, 8)), "Select"
    ),
    Use("select_by_gather", tf.where, (bools(2, 1), ROW, floats(1, 8)), "SelectV2"),
    Use(
        "flat_gather",
        partial(tf.gather, batch_dims=1),
        (floats(2, 3, 2), integers("int32", 2, 4, low=0, high=2)),
    ),
    Use(
        "scatter_by_gather",
        lambda x, at, new: tf.tensor_scatter_nd_update(x, at, new),
        (floats(3, 3, 2), integers("int32", 4, 2, low=0, high=2), floats(4, 2)),
        "TensorScatterUpdate",
    ),
    Use("zeros_like_operand", lambda x: x * 0, (floats(2, 8, edges=FINITE),), "Mul"),
    Use("embedded_constants", lambda x: x @ tf.transpose(CAPTURED), (ordinary(2, 8),), atol=1e-5),
    Use("frozen_weights", lambda x: x * WEIGHTS, (floats(3, 2),), "ReadVariableOp"),
    Use("frozen_weights", embedded, (integers("int32", 2, 8),), "ResourceGather"),
    Use("channels_last", lambda x: tf.nn.bias_add(x, kernel(3), "NCHW"), (floats(2, 3, 4),)),
    Use("channels_last", transposed(3, 2, "SAME", "NCHW"), (IMAGE,), atol=1e-5),
    Use(
        "inline_calls",
        compiled(lambda x: tf.nn.conv2d(x, kernel(2, 2, 2, 4), 1, "SAME")),
        (IMAGE,),
        "PartitionedCall",
        atol=1e-5,
    ),
    Use(
        "inline_calls",
        compiled(lambda x: tf.nn.conv2d(x, kernel(2, 3, 5, 2), [1, 2], "SAME", "NCHW")),
        (IMAGE,),
        "PartitionedCall",
        atol=1e-5,
    ),
    Use(
        "convolve_each_group",
        compiled(lambda x: tf.nn.conv2d(x, kernel(2, 2, 2, 6), 1, "SAME", dilations=2)),
        (IMAGE,),
        atol=1e-5,
    ),
    Use("zeros_if_empty", transposed(3, 2, "VALID"), (IMAGE,)),
    *(
        Use(
            "transposed_by_convolution",
            transposed(*each, padding),
            (IMAGE,),
            "Conv2DBackpropInput",
            atol=1e-5,
        )
        for each in ((3, 2), (2, 4), (4, 1))
        for padding in ("SAME", "VALID")
    ),
    *(
        Use(
            "pool_in_two_passes",
            partial(pool, ksize=[3, 2, 3], strides=[2, 1, 2], padding=padding),
            (VOLUME,),
            op,
            atol=1e-6,
        )
        for pool, op in ((tf.nn.max_pool3d, "MaxPool3D"), (tf.nn.avg_pool3d, "AvgPool3D"))
        for padding in ("SAME", "VALID")
    ),
    *(
        Use(
            "resize_by_matrices",
            partial(tf.image.resize, size=(3, 7), method=method, antialias=smooth),
            (IMAGE,),
            op,
            atol=1e-5,
        )
        for method, smooth, op in (
            ("bicubic", False, "ResizeBicubic"),
            ("lanczos3", True, "ScaleAndTranslate"),
        )
    ),
    Use(
        "nearest_by_gather",
        partial(tf.image.resize, size=(3, 3), method="nearest"),
        (floats(2, 5, 4, 1),),
        "ResizeNearestNeighbor",
    ),
    Use(
        "hsv_by_hand",
        tf.image.rgb_to_hsv,
        (floats(8, 3, edges=[0.0, 1.0, 255.0]),),
        "RGBToHSV",
        CLOSE,
        CLOSE,
    ),
    Use(
        "rgb_by_hand",
        tf.image.hsv_to_rgb,
        (arrays("float32", (8, 3), elements=st.floats(-2, 2, width=32), fill=st.nothing()),),
        "HSVToRGB",
        CLOSE,
        4 * CLOSE,
    ),
    Use("copy_carried_values", exchanging, (ordinary(2, 3),)),
    *(Use("plain_loop_test", partial(counted, limit=n), (ordinary(2, 3),)) for n in (0, 3, 9)),
    *(
        Use(
            "no_tensor_lists",
            partial(scanned, reverse=r),
            (ordinary(2, 4, 3),),
            "TensorListReserve",
        )
        for r in (False, True)
    ),
    *(
        Use("no_tensor_lists", partial(filled, **how), (ordinary(2, 3),), "TensorListReserve")
        for how in (
            *({"trips": n, "length": n} for n in (129, 512, 513, 1100)),
            {"trips": 140, "length": 200},
            {"trips": 150, "length": 150, "element_shape": [3]},
        )
    ),
    *(
        Use("no_tensor_lists", partial(written, **array), (floats(2, 3),), "TensorListSetItem")
        for array in (
            {"size": 4, "element_shape": [3]},
            {"size": 4},
            {"size": 1, "dynamic_size": True, "element_shape": [3]},
        )
    ),
    Use("gather_before_write", partial(scanned, reverse=False), (ordinary(2, 4, 3),)),
    Use("count_trips_first", grown, (floats(2, 3),)),
    *(
        Use("lookup_by_search", looked_up(keys), (integers("int64", 2, 8),), "LookupTableFindV2")
        for keys in ([3], [5, -7, 2**63 - 1, 0, 9], [4, -(2**63), 1, 2])
    ),
    Use("move_by_gather", lambda x: tf.split(x, 2, -1), (floats(2, 8),), "Split"),
    Use("own_operand", lambda x: tf.where(x > 0.5, x, -x), (ordinary(2, 8),), atol=1e-37),
    Use("own_operand", lambda x: tf.nn.avg_pool2d(x, 2, 2, "VALID"), (IMAGE,), atol=1e-37),
    Use("unfused", lambda x: tf.exp(x * 0.5) - x, (floats(2, 8),)),
    Use("compare_by_sign", lambda x: (x > 0.5, x <= x[::-1], tf.equal(x, x)), (ordinary(2, 8),)),
    Use("own_inputs", lambda x: tf.concat([x, -x], 1), (floats(2, 8),)),
    Use("no_shape_checks", lambda x: tf.ensure_shape(x, [2, None]), (floats(2, 8),), "EnsureShape"),
    Use("stated_sizes", lambda x: tf.repeat(x, 2, axis=1), (floats(2, 3, 2),)),
    Use("stated_sizes", looked_up([3, 5]), (integers("int64", 2, 8),)),
    Use("fill_by_shape", lambda x: raw.OnesLike(x=x), (floats(2, 8),), "OnesLike"),
    Use("move_by_gather", partial(tf.tile, multiples=[2, 1, 3]), (floats(2, 3, 2),), "Tile"),
    Use("move_by_gather", lambda x: tf.split(x, [2, -1, 1], -1), (floats(2, 8),), "SplitV"),
    Use("shifts_by_arithmetic", tf.bitwise.invert, (INTS,), "Invert"),
    Use("shifts_by_arithmetic", tf.bitwise.invert, (BYTES,), "Invert"),
    *(
        Use("count_by_comparison", partial(searched, side=side), (ordinary(1, 8),), op)
        for side, op in (("left", "LowerBound"), ("right", "UpperBound"))
    ),
    Use("scatter_by_sums", scattered, (ordinary(3, 2),), "ScatterNd", atol=1e-6),
    Use(
        "scatter_by_sums",
        lambda x: tf.tensor_scatter_nd_add(x, [[1], [1]], x[:2]),
        (ordinary(3, 2),),
        "TensorScatterAdd",
        atol=1e-6,
    ),
    Use("lrn_by_hand", partial(tf.nn.lrn, depth_radius=2, alpha=0.3), (IMAGE,), "LRN", 1e-5),
    Use("count_kept_boxes", suppressed, (ordinary(6, 5),), "NonMaxSuppressionV3"),
    Use("count_kept_boxes", partial(suppressed, sigma=0.5), (ordinary(6, 5),)),
    Use("no_overlap_limit", partial(suppressed, sigma=0.5), (ordinary(6, 5),), SOFT, 1e-5),
    *(
        Use(
            "crop_by_gather", partial(cropped, method, size), (IMAGE,), "CropAndResize", CLOSE, 2e-5
        )
        for method in ("bilinear", "nearest")
        for size in ((3, 4), (1, 7))
    ),
    *(
        Use(
            "suppress_in_a_loop", partial(combined, **how), (DISTINCT,), "CombinedNonMaxSuppression"
        )
        for how in (
            {},
            {"shared": False, "clip_boxes": False},
            {"pad_per_class": True, "score_threshold": 0.6},
            {"iou_threshold": 0.0, "score_threshold": 0.9},
        )
    ),
    Use("channels_last", dilated, (ordinary(1, 3, 4, 6),)),
    *(
        Use(
            "resize_by_matrices",
            partial(tf.image.resize, size=(7, 3), method=m),
            (IMAGE,),
            op,
            0,
            1e-5,
        )
        for m, op in (("bilinear", "ResizeBilinear"), ("nearest", "ResizeNearestNeighbor"))
    ),
    *(
        Use("fft_by_matrices", partial(of_complex, each), (ordinary(2, 6),) * 2, op, atol=2e-5)
        for each, op in (
            (lambda z: tf.math.imag(tf.signal.fft(z)), "FFT"),
            *((partial(tf.signal.irfft, fft_length=[n]), "IRFFT") for n in (10, 11, 6)),
        )
    ),
    Use("axis_from_start", lambda x: tf.gather(x, [[3], [0]], axis=-1, batch_dims=1), (IMAGE,)),
    Use("axis_from_start", partial(tf.cumsum, axis=-2, reverse=True), (floats(2, 3, 4),)),
    *(
        Use("bilinear_by_gather", partial(resized, half=half), (image,), "ResizeBilinear", CLOSE)
        for half in (False, True)
        for image in (IMAGE, floats(1, 3, 4, 1))
    ),
    *(
        Use("fft_by_matrices", partial(spectrum, length=n), (ordinary(2, 3, 8),), "RFFT", atol=2e-5)
        for n in (8, 5, 16)
    ),
    Use(FLOAT32, lambda x: tf.identity_n([tf.cast(x, tf.float16)] * 2), (integers("int8", 2, 3),)),
    *(
        Use(
            "fft_by_matrices",
            partial(tf.signal.dct, **how),
            (ordinary(2, 6),),
            "Complex",
            atol=2e-5,
        )
        for how in ({}, {"norm": "ortho"}, {"type": 3}, {"type": 4})
    ),
    *(
        Use(
            "patches_by_gather",
            partial(patched, *how),
            (floats(2, 7, 6, 2),),
            "ExtractImagePatches",
        )
        for how in ((3, 2, 1, "SAME"), (2, 1, 2, "SAME"), (3, 2, 1, "VALID"), (2, 3, 3, "VALID"))
    ),
    *(
        Use("warp_by_gather", partial(warped, way, mode), (IMAGE,), WARP, CLOSE, 2e-5)
        for way in ("NEAREST", "BILINEAR")
        for mode in ("CONSTANT", "NEAREST", "REFLECT", "WRAP")
    ),
    Use(
        "update_by_gather",
        xla.dynamic_update_slice,
        (floats(3, 5, 2), floats(2, 2, 2), integers("int32", 3)),
        "XlaDynamicUpdateSlice",
    ),
    *(
        Use("greedy_ctc_by_argmax", partial(decoded, **how), CTC, "CTCGreedyDecoder", atol=1e-5)
        for how in ({}, {"blank_index": 0}, {"merge_repeated": False, "blank_index": -2})
    ),
    Use("fixed_branches", fixed_and_idle, (ROW,), "StatelessWhile"),
]
#: These have tests of their own, below or on whole models in tests/checking/test_remedied.py.
APART = {"slice_by_gather", "no_seed_updates", "inference_mode", "flat_outputs", "drop_unused_ops"}
APART |= {"own_outputs", "tied_outputs", "enlarge_small_images", "steps_as_rows", "unrolled_steps"}


def test_every_remedy_has_a_test():
    assert {use.remedy for use in USES} | APART == set(REMEDIES)


@pytest.mark.parametrize("use", USES, ids=lambda use: f"{use.remedy}-{use.gone}")
def test_a_remedy_keeps_the_values(use):
    made = []

    @seed(0)
    @settings(max_examples=10, deadline=None, database=None)
    @given(st.tuples(*use.operands))
    def keeps(values):
        if not made:
            made.append(Remedied(use.remedy, use.function, values))
        made[0].agrees(*values, rtol=use.rtol, atol=use.atol)

    keeps()
    assert made[0].replay.rewritten
    assert not use.gone or use.gone not in made[0].ops


@pytest.mark.parametrize("use", [u for u in USES if u.gone in _BY_NAME], ids=lambda use: use.gone)
def test_a_function_keeps_every_pair_of_edge_values(use):
    edges = np.array(EDGES, "float32")
    values = np.meshgrid(edges, edges)[: len(use.operands)]
    Remedied(use.remedy, use.function, values).agrees(*values, rtol=use.rtol, atol=use.atol)


BOUNDS = st.none() | st.integers(-6, 6)
RANGES = st.builds(slice, BOUNDS, BOUNDS, st.none() | st.sampled_from([-3, -1, 1, 2]))


@seed(0)
@settings(max_examples=60, deadline=None, database=None)
@given(
    st.lists(RANGES | st.integers(-3, 2), min_size=1, max_size=3),
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from([None, ...])), unique_by=lambda x: x[1]),
    st.integers(0, 3),
    st.booleans(),
)
def test_a_slice_by_gather_keeps_the_values(parts, extras, dynamic, at_run_time):
    for at, extra in extras:
        parts = [*parts[:at], extra, *parts[at:]]

    def sliced(x, zero):
        def late(n):
            return n + zero if at_run_time and isinstance(n, int) else n

        key = (
            slice(*map(late, (p.start, p.stop, p.step))) if isinstance(p, slice) else late(p)
            for p in parts
        )
        return x[tuple(key)]

    values = np.arange(60, dtype="float32").reshape(3, 4, 5), np.array(0, "int32")
    made = Remedied("slice_by_gather", sliced, values, dynamic)
    made.agrees(*values)
    assert made.replay.rewritten


def test_own_copies_of_outputs_are_other_tensors_with_the_same_values():
    given = [np.array(EDGES, "float32"), np.array([-(2**31), 2, 2**31 - 1], "int32"), [True, False]]
    given = [*map(tf.constant, given)]
    for copy, original in zip(own_copies(given), given, strict=True):
        assert copy is not original
        np.testing.assert_array_equal(copy.numpy(), original.numpy(), strict=True)


@pytest.mark.parametrize("number", [[np.nan], [[3.0, -1.0]], [-2], [True], np.zeros((0, 2))])
def test_a_tied_output_keeps_its_values_whatever_the_input(number):
    output, inputs = tf.constant(EDGES, "float32"), [tf.constant("text"), tf.constant(number)]
    np.testing.assert_array_equal(tied(output, inputs).numpy(), output.numpy(), strict=True)


def test_only_a_seed_loses_its_updates():
    seed_state, count = tf.Variable([1, 0], name="seed_generator_state"), tf.Variable(0.0)

    def call(x):
        seed_state.assign(tf.add(seed_state, [0, 1]))
        count.assign(count + 1)
        return x + count

    x = np.zeros(2, "float32")
    made = Remedied("no_seed_updates", call, [x])
    assert [made.after(tf.constant(x))[0].numpy()[0] for _ in range(2)] == [1, 2]
    assert seed_state.numpy().tolist() == [1, 0]


@pytest.mark.parametrize(
    "function",
    [
        counted,
        scanned,
        compiled(tf.sin),
        lambda x: tf.cond(tf.reduce_sum(x) > 0, lambda: counted(x, None), lambda: -x),
        lambda x: tf.switch_case(tf.argmax(x[0, 0], output_type=tf.int32), [lambda: -x, lambda: x]),
    ],
)
def test_a_replay_alone_keeps_the_ops_and_the_values(function):
    x = kernel(2, 4, 3)
    made = Remedied(None, function, [x])
    made.agrees(x)
    made.agrees(-x[:1])
    assert made.ops == {op.type for op, _ in walk(made.before.graph)}


def test_every_prediction_has_its_rewrites():
    assert all(rules.rule(name).rewrites for name in PREDICTIONS)
