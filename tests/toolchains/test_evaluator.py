"""The Core ML evaluator without Keras: against value inference, and on worked examples."""

import itertools
from pathlib import Path

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import Function, types

from kconform.judge.evidence import NotJudged
from kconform.toolchains.coreml.mil.evaluator import evaluate
from kconform.toolchains.coreml.mil.program import read_program
from kconform.toolchains.coreml.mil.semantics import OPS, InvalidProgram
from kconform.toolchains.coreml.run import _NOT_INFERRED
from kconform.worker.job import DeviceJob

pytestmark = [pytest.mark.toolchains, pytest.mark.xdist_group("tensorflow")]

RNG = np.random.default_rng(0)


def floats(*shape, low=-2):
    return RNG.uniform(low, 2, shape).astype("float32")


def f32(*rows):
    return np.array(rows, "float32")


X, Y, IMAGE = floats(2, 3, 4), floats(3, 1), floats(1, 4, 2, 6)
POSITIVE, UNIT, TRUTH = floats(2, 3, low=0.1), X / 2.5, X > 0
TYPES = {"f": types.fp32, "i": types.int32, "b": types.bool}


def saved(body, x, folder, precision=ct.precision.FLOAT32, target=None):
    """The program as it is read back from a package, with none of the converter's passes."""
    specs = [mb.TensorSpec(x.shape, TYPES[x.dtype.kind])]
    program = mb.program(specs, opset_version=target)(lambda x: body(x))
    passes = ct.PassPipeline.EMPTY if precision is ct.precision.FLOAT32 else None
    options = {"compute_precision": precision, "pass_pipeline": passes, "skip_model_load": True}
    options["minimum_deployment_target"] = target
    ct.convert(program, convert_to="mlprogram", **options).save(str(folder / "m.mlpackage"))
    model = ct.models.MLModel(str(folder / "m.mlpackage"), skip_model_load=True)
    return read_program(model.get_spec(), model.weights_dir)


@pytest.fixture
def run(tmp_path):
    return lambda body, x: list(evaluate(saved(body, x, tmp_path), {"x": x}).values())


def call(op, first="x", **arguments):
    return lambda x: getattr(mb, op)(**{first: x}, **arguments)


def each(names, x, **arguments):
    return {name: (call(name, **arguments), x) for name in names.split()}


INFERRED = {
    **each("abs atan ceil cos cosh erf exp exp2 floor identity round sign sin sinh square", X),
    **each("relu relu6 sigmoid softplus softsign tan tanh shape non_zero flatten2d", X * 3),
    **each("acos asin atanh", UNIT),
    **each("sqrt log rsqrt inverse", POSITIVE),
    **each("add sub mul real_div floor_div maximum minimum", X, y=Y),
    **each("equal not_equal greater greater_equal less less_equal", X.round(), y=Y.round()),
    **each("logical_and logical_or logical_xor", TRUTH, y=Y > 0),
    **each("logical_not", TRUTH),
    **each("pow mod", POSITIVE, y=0.7),
    **each("elu leaky_relu threshold thresholded_relu", X, alpha=0.3),
    **each("clip clamped_relu linear_activation sigmoid_hard scaled_tanh", X, alpha=0.2, beta=0.6),
    **each("reduce_sum reduce_prod reduce_mean reduce_max reduce_min", X, axes=[0, -1]),
    **each("reduce_l1_norm reduce_l2_norm reduce_sum_square", X, axes=[1], keep_dims=True),
    **each("reduce_log_sum reduce_log_sum_exp", POSITIVE, axes=[1]),
    **each("reduce_argmax reduce_argmin softmax argsort", X, axis=1),
    **each("cast", TRUTH, dtype="fp32"),
    "cast to int32": (call("cast", dtype="int32"), X * 3),
    **each("gelu", X, mode="EXACT"),
    "gelu tanh": (call("gelu", mode="TANH_APPROXIMATION"), X),
    "gelu sigmoid": (call("gelu", mode="SIGMOID_APPROXIMATION"), X),
    **each("prelu", IMAGE, alpha=floats(4)),
    **each("cumsum", X, axis=1, reverse=True),
    **each("topk", X, k=2, axis=1, ascending=True),
    **each("matmul", X, y=floats(5, 4), transpose_y=True),
    **each("linear", X, weight=floats(5, 4), bias=floats(5)),
    **each("layer_norm", X, axes=[1, 2], gamma=floats(3, 4), beta=floats(3, 4)),
    **each("l2_norm", IMAGE),
    **each("reshape", X, shape=[0, -1, 2]),
    **each("expand_dims", X, axes=[0, -1]),
    **each("squeeze", IMAGE, axes=[0]),
    **each("transpose", X, perm=[2, 0, 1]),
    **each("reverse", X, axes=[0, 2]),
    **each("tile", X, reps=[1, 2, 3]),
    **each("split", X, split_sizes=[1, 3], axis=-1),
    **each("slice_by_size", X, begin=[1, 0, 1], size=[1, -1, 2]),
    **each(
        "slice_by_index",
        X,
        begin=[1, -1, 0],
        end=[0, 0, 3],
        stride=[1, -1, 2],
        squeeze_mask=[True, False, False],
    ),
    **each("pad", X, pad=[1, 0, 2, 1], constant_val=0.5),
    "pad reflect": (call("pad", pad=[2, 1], mode="reflect"), X),
    "pad replicate": (call("pad", pad=[2, 1], mode="replicate"), X),
    **each("band_part", X, lower=0, upper=1),
    **each("gather", X, indices=[-1, 0], axis=1),
    **each("gather_along_axis", X, indices=RNG.integers(0, 3, (2, 5, 4), "int32"), axis=1),
    "select": (call("select", "a", cond=TRUTH, b=Y), X),
    "fill": (call("fill", "shape", value=1.5), np.array([2, 3], "int32")),
    "range_1d": (lambda x: mb.range_1d(start=1, end=mb.reduce_max(x=x), step=3), np.int32([9])),
    "concat": (lambda x: mb.concat(values=[x, X + 1], axis=1), X),
    "stack": (lambda x: mb.stack(values=[x, X + 1], axis=-1), X),
    "einsum": (
        lambda x: mb.einsum(values=(x, floats(1, 6, 2, 3) * 0 + 0.5), equation="nchw,nwhu->nchu"),
        IMAGE,
    ),
}


@pytest.mark.parametrize("name", list(INFERRED))
def test_agrees_with_value_inference(run, name):
    body, x = INFERRED[name]
    # Some ops' inference writes into its operand.
    with Function({}):
        made = body(mb.const(val=x.copy()))
    inferred = [var.val for var in (made if isinstance(made, (list, tuple)) else [made])]
    for actual, expected in zip(run(body, x), inferred, strict=True):
        assert actual.shape == np.shape(expected)
        np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=1e-6)


ROW, SQUARE = f32([[1, 2, 3, 4]]), f32([[[1, 2], [3, 4]]])
PAIR, EIGHT = f32([[[0, 1]]]), np.arange(8, dtype="float32")


def bilinear(mode, width=5):
    return call(
        "resize_bilinear", target_size_height=1, target_size_width=width, sampling_mode=mode
    )


def pool(op, **arguments):
    return call(op, **{"kernel_sizes": [2], "strides": [1], "pad_type": "same"} | arguments)


def doubling(x):
    def body(i, h, items):
        return mb.add(x=i, y=1), mb.mul(x=h, y=2.0), mb.list_write(ls=items, index=i, value=h)

    start = (0, x, mb.make_list(init_length=1, dynamic_length=True, elem_shape=(2,), dtype="fp32"))
    items = mb.while_loop(_cond=lambda i, h, items: mb.less(x=i, y=3), _body=body, loop_vars=start)[
        2
    ]
    return mb.list_gather(
        ls=items, indices=mb.range_1d(start=0, end=mb.list_length(ls=items), step=1)
    )


def scattered(x):
    items = mb.list_scatter(
        ls=mb.make_list(init_length=2, elem_shape=(1,)), indices=[1, 0], value=x
    )
    return mb.list_read(ls=items, index=0)


def branch(x):
    positive = mb.greater(x=mb.reduce_sum(x=x), y=0.0)
    return mb.cond(
        pred=positive, _true_fn=lambda: mb.mul(x=x, y=2.0), _false_fn=lambda: mb.abs(x=x)
    )


#: The numbers for resizing are those of the documentation. The others were worked out on paper.
WORKED = {
    "conv": (call("conv", weight=f32([[1, 10]]), bias=f32(100)), ROW, [121, 132, 143]),
    "conv same": (call("conv", weight=f32([[1, 10]]), pad_type="same"), ROW, [21, 32, 43, 4]),
    "conv dilated": (call("conv", weight=f32([[1, 10]]), dilations=[2]), ROW, [31, 42]),
    "conv_transpose": (
        call("conv_transpose", weight=f32([[1, 10, 100]]), strides=[2]),
        ROW[..., :2],
        [1, 10, 102, 20, 200],
    ),
    "conv_transpose same": (
        call("conv_transpose", weight=f32([[1, 10, 100]]), strides=[2], pad_type="same"),
        ROW[..., :2],
        [1, 10, 102, 20],
    ),
    "max_pool": (pool("max_pool"), -ROW, [-1, -2, -3, -4]),
    "avg_pool": (pool("avg_pool"), ROW, [1.5, 2.5, 3.5, 2]),
    "avg_pool excluding": (
        pool("avg_pool", exclude_padding_from_average=True),
        ROW,
        [1.5, 2.5, 3.5, 4],
    ),
    "batch_norm": (
        call("batch_norm", mean=f32(1), variance=f32(3), gamma=f32(4), beta=f32(1), epsilon=1.0),
        ROW,
        [1, 3, 5, 7],
    ),
    "instance_norm": (call("instance_norm", epsilon=0.0), f32([[1, 3], [0, 10]]), [-1, 1, -1, 1]),
    "local_response_norm": (
        call("local_response_norm", size=3, alpha=3.0, beta=1.0, k=1.0),
        f32([[1], [2]]),
        [1 / 6, 2 / 6],
    ),
    "concat interleaved": (
        lambda x: mb.concat(values=[x, f32(7, 8)], axis=0, interleave=True),
        f32(1, 2),
        [1, 7, 2, 8],
    ),
    "silu": (call("silu"), f32(0, np.log(3)), [0, 0.75 * np.log(3)]),
    "cumsum exclusive": (call("cumsum", axis=-1, exclusive=True), ROW, [0, 1, 3, 6]),
    "affine": (
        call(
            "affine",
            transform_matrix=f32([1, 0, 1, 0, -1, 0]),
            **{"output_height": 2, "output_width": 3, "sampling_mode": "bilinear"},
            **{"padding_mode": "constant", "padding_value": 0.0, "align_corners": True},
            coordinates_mode="normalized_minus_one_to_one",
        ),
        f32([[[2, 4], [6, 8]]]),
        [7, 8, 4, 3, 4, 2],
    ),
    "resize_bilinear": (bilinear("DEFAULT"), PAIR, [0, 0.4, 0.8, 1, 1]),
    "resize_bilinear unaligned": (bilinear("UNALIGN_CORNERS"), PAIR, [0, 0.1, 0.5, 0.9, 1]),
    "resize_bilinear offset": (bilinear("OFFSET_CORNERS"), PAIR, [0.1, 0.3, 0.5, 0.7, 0.9]),
    "resize_bilinear strict": (bilinear("STRICT_ALIGN_CORNERS"), PAIR, [0, 0.25, 0.5, 0.75, 1]),
    "resize_bilinear aligned": (bilinear("ALIGN_CORNERS", 1), PAIR, [0.5]),
    "upsample_bilinear": (
        call("upsample_bilinear", scale_factor_width=3),
        PAIR,
        [0, 0.2, 0.4, 0.6, 0.8, 1],
    ),
    "upsample_nearest_neighbor": (
        call("upsample_nearest_neighbor", scale_factor_width=2),
        PAIR,
        [0, 0, 1, 1],
    ),
    "resize_nearest_neighbor": (
        call("resize_nearest_neighbor", target_size_height=2, target_size_width=2),
        PAIR,
        [0, 1, 0, 1],
    ),
    "depth_to_space": (
        call("depth_to_space", block_size=2),
        EIGHT.reshape(1, 8, 1, 1),
        [0, 2, 4, 6, 1, 3, 5, 7],
    ),
    "pixel_shuffle": (call("pixel_shuffle", upscale_factor=2), EIGHT.reshape(1, 8, 1, 1), EIGHT),
    "space_to_depth": (
        call("space_to_depth", block_size=2),
        EIGHT.reshape(1, 2, 2, 2),
        [0, 4, 1, 5, 2, 6, 3, 7],
    ),
    "space_to_batch": (
        call("space_to_batch", block_shape=[1, 2], paddings=[[0, 0], [1, 1]]),
        SQUARE,
        [0, 2, 0, 4, 1, 0, 3, 0],
    ),
    "batch_to_space": (
        call("batch_to_space", block_shape=[1, 2], crops=[[0, 0], [1, 0]]),
        SQUARE.reshape(2, 1, 1, 2),
        [3, 2, 4],
    ),
    "crop": (call("crop", crop_height=[1, 0], crop_width=[0, 1]), SQUARE, [3]),
    "sliding_windows": (call("sliding_windows", axis=-1, size=2, stride=2), ROW, [1, 2, 3, 4]),
    "reverse_sequence": (
        call("reverse_sequence", lengths=[3], seq_axis=2, batch_axis=0),
        ROW,
        [3, 2, 1, 4],
    ),
    "one_hot": (
        call("one_hot", "indices", one_hot_vector_size=3, axis=0),
        np.int32([2, 0]),
        [0, 1, 0, 0, 1, 0],
    ),
    "gather_nd": (call("gather_nd", indices=[[1, 0], [0, 1]]), SQUARE[0, 0], [3, 2]),
    "scatter": (
        call("scatter", "data", indices=[1, 1], updates=f32(5, 7), mode="add"),
        f32(1, 2),
        [1, 14],
    ),
    "scatter_nd": (
        call("scatter_nd", "data", indices=[[1, 0]], updates=f32(9), mode="update"),
        SQUARE[0, 0],
        [1, 2, 9, 4],
    ),
    "while_loop make_list list_write list_gather list_length": (
        doubling,
        f32(1, 3),
        [1, 3, 2, 6, 4, 12],
    ),
    "list_scatter list_read": (scattered, f32([5], [7]), [7]),
    "cond taken": (branch, f32(-1, 3), [-2, 6]),
    "cond not taken": (branch, f32(1, -3), [1, 3]),
}


@pytest.mark.parametrize("name", list(WORKED))
def test_worked_example(run, name):
    body, x, expected = WORKED[name]
    [actual] = run(body, x)
    np.testing.assert_allclose(actual.ravel(), expected, rtol=1e-6)


def narrow(dtype, *rows):
    return np.array(rows).astype(getattr(types, f"np_{dtype}_dtype"))


def constant(op, **arguments):
    return lambda x: mb.mul(x=x, y=getattr(mb, f"constexpr_{op}")(**arguments))


def there_and_back(x):
    scales = {"scale": f32(0.5, 0.01), "zero_point": np.int8([1, 0]), "axis": 0}
    levels = mb.quantize(input=mb.mul(x=x, y=f32(0.8, 2)), output_dtype="int8", **scales)
    return mb.dequantize(input=levels, **scales)


OLD, NEW = ct.target.iOS16, ct.target.iOS18
COMPRESSED = {
    "constexpr_affine_dequantize": (
        constant(
            "affine_dequantize",
            quantized_data=np.int8([[-128, 127], [3, 4]]),
            zero_point=np.int8([100, 1]),
            scale=f32(0.5, 2),
            axis=0,
        ),
        OLD,
        [-114, 13.5, 4, 6],
    ),
    "constexpr_blockwise_shift_scale": (
        constant(
            "blockwise_shift_scale",
            data=narrow("int4", [-8, 7, -1, 2]),
            scale=f32([1, 10]),
            offset=narrow("int4", [1, -2]),
        ),
        NEW,
        [-9, 6, 10, 40],
    ),
    "constexpr_cast": (
        constant("cast", source_val=np.float16([1.5, 2]), output_dtype="fp32"),
        OLD,
        [1.5, 2],
    ),
    "constexpr_lut_to_dense": (
        constant(
            "lut_to_dense",
            indices=np.uint8([0b01101100, 3]),
            lut=f32(5, 6, 7, 8),
            shape=np.uint32([5]),
        ),
        OLD,
        [5, 8, 7, 6, 8],
    ),
    "constexpr_lut_to_dense by group": (
        constant(
            "lut_to_dense",
            indices=narrow("uint1", [0, 1], [1, 1]),
            lut=f32(1, 2, 3, 4).reshape(2, 1, 2, 1),
        ),
        NEW,
        [1, 2, 4, 4],
    ),
    "constexpr_lut_to_dense of vectors": (
        constant(
            "lut_to_dense",
            indices=narrow("uint1", [1, 0]),
            lut=f32(1, 2, 3, 4).reshape(1, 1, 2, 2),
            vector_axis=1,
        ),
        NEW,
        [3, 4, 1, 2],
    ),
    "constexpr_sparse_to_dense": (
        constant(
            "sparse_to_dense",
            nonzero_data=f32(7, 9),
            mask=np.uint8([0b01100]),
            shape=np.uint32([5]),
        ),
        OLD,
        [0, 0, 7, 9, 0],
    ),
    "quantize dequantize": (there_and_back, NEW, [1, 1.27]),
}


@pytest.mark.parametrize("name", list(COMPRESSED))
def test_compressed_example(tmp_path, name):
    body, target, expected = COMPRESSED[name]
    [actual] = evaluate(saved(body, f32(1), tmp_path, target=target), {"x": f32(1)}).values()
    np.testing.assert_allclose(actual.ravel(), expected, rtol=1e-6)


def test_pixel_unshuffle_undoes_pixel_shuffle():
    shuffled = OPS["pixel_shuffle"](IMAGE, 2)
    np.testing.assert_array_equal(OPS["pixel_unshuffle"](shuffled, 2), IMAGE)


def test_every_op_is_tested():
    tested = {word for name in (*INFERRED, *WORKED, *COMPRESSED) for word in name.split()}
    assert set(OPS) - tested == {"pixel_unshuffle"}


@pytest.mark.parametrize(("groups", "stride", "dilation"), [(1, 1, 1), (2, 2, 1), (4, 1, 2)])
def test_convolutions_follow_their_definitions(groups, stride, dilation):
    x, weight = floats(2, 4, 6, 5).astype(float), floats(8, 4 // groups, 2, 3).astype(float)
    layout = {"strides": [stride] * 2, "dilations": [dilation] * 2, "groups": groups}
    y = OPS["conv"](x, weight, **layout)
    for n, o, i, j in itertools.product(*map(range, y.shape)):
        first = o // (8 // groups) * (4 // groups)
        window = x[n, first : first + 4 // groups, i * stride :: dilation, j * stride :: dilation]
        assert y[n, o, i, j] == pytest.approx((window[:, :2, :3] * weight[o]).sum())
    # The transposed convolution is the adjoint: <conv(x), g> = <x, conv_transpose(g)>.
    g = RNG.random(y.shape)
    back = OPS["conv_transpose"](g, weight, output_shape=x.shape, **layout)
    assert (y * g).sum() == pytest.approx((x * back).sum())


def test_fp16_is_rounded_after_every_op_and_weights_come_from_their_file(tmp_path):
    weight = floats(64, 4)
    program = saved(
        lambda x: mb.exp(x=mb.linear(x=x, weight=weight)), X, tmp_path, ct.precision.FLOAT16
    )
    half = [array.astype("float16").astype(float) for array in (X, weight)]
    expected = np.exp((half[0] @ half[1].T).astype("float16").astype(float)).astype("float16")
    np.testing.assert_array_equal(*evaluate(program, {"x": X}).values(), expected)


@pytest.mark.parametrize(
    ("body", "x", "named"),
    [
        (call("random_bernoulli", "shape"), np.int32([2]), "lacks the op random_bernoulli"),
        (call("round"), f32(2.5), "op round does with a tie"),
        (call("reduce_argmax"), f32(1, 1), "op reduce_argmax does with a tie"),
        (call("argsort"), f32(1, 1), "argsort put a tie"),
        (call("mul", y=2**30), np.int32([4]), "op mul does with a result that int32 cannot hold"),
        (call("upsample_nearest_neighbor", scale_factor_width=1.5), PAIR, "no whole number"),
    ],
)
def test_what_is_missing_or_undocumented_is_named(run, body, x, named):
    with pytest.raises(NotJudged, match=named):
        run(body, x)


def test_a_tie_matters_only_where_the_indices_are_used(run):
    assert run(lambda x: mb.topk(x=x, k=2)[0], f32(1, 3, 3))[0].tolist() == [3, 3]


def test_a_program_that_no_runtime_could_run_is_invalid(run):
    with pytest.raises(InvalidProgram, match=r"reshape: cannot make \[5\]"):
        run(lambda x: mb.reshape(x=X, shape=x), np.int32([5]))


def test_a_slice_with_too_few_bounds_is_invalid():
    with pytest.raises(InvalidProgram, match="2 bounds or masks for an operand of rank 3"):
        OPS["slice_by_index"](np.zeros((1, 1, 3)), np.array([0, 1]), np.array([1, 1, 3]))


@pytest.mark.parametrize("name", sorted(_NOT_INFERRED))
def test_an_op_that_is_copied_into_a_script_is_python(name):
    parts = []
    job = DeviceJob(Path(), lambda *event, **content: parts.append(content), recorded=set())
    job.record_table("by_the_docs", {name: OPS[name]})
    script = {}
    exec("\n".join([*parts[0]["imports"], *parts[0]["definitions"], parts[0]["code"]]), script)
    assert callable(script["by_the_docs"][name])
