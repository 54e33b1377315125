"""The interpreter computes what TensorFlow does, and noise lands only where rounding does."""

from functools import partial

import numpy as np
import pytest

from kconform.judge.allowance import allowance
from kconform.worker.reference import interpreter, noise
from kconform.worker.reference.half_noise import HalfNoise
from kconform.worker.reference.shader_noise import ShaderNoise

pytestmark = [pytest.mark.toolchains, pytest.mark.xdist_group("tensorflow")]

tf = interpreter.tf
X = np.random.default_rng(0).uniform(-2, 2, (2, 4, 3)).astype("float32")
EPS = np.finfo("float32").eps


def program(function, x=X):
    return interpreter.Program(tf.function(function).get_concrete_function(x))


def measured(function, x=X):
    traced = program(function, x)
    clean = np.array(traced.run([x])[0].tensor)
    runs = [np.array(traced.run([x], noise.Noise(n))[0].tensor) for n in range(8)]
    return clean, allowance(clean, runs)


def loop(x, trips=3):
    return tf.while_loop(lambda i, h: i < trips, lambda i, h: (i + 1, tf.sin(h)), (0, x))[1]


@pytest.mark.parametrize(
    "function",
    [
        loop,
        lambda x: tf.scan(lambda h, row: tf.tanh(h + row), x, reverse=True),
        lambda x: tf.cond(tf.reduce_sum(x) > 0, lambda: x * 2, lambda: tf.function(tf.exp)(x)),
        lambda x: tf.switch_case(tf.argmax(x[0, 0], output_type=tf.int32), [lambda: -x, lambda: x]),
        lambda x: tf.squeeze(tf.reduce_mean(tf.split(x, 2, axis=1)[1], 0, keepdims=True), 0),
        lambda x: interpreter.gen_xla_ops.xla_dynamic_update_slice(x, x[:1, :1] * 2, [1, 2, 0]),
        lambda x: tf.nn.conv1d(x, tf.ones((2, 3, 2)), 2, "SAME"),
        lambda x: tf.math.top_k(tf.einsum("abc,adc->abd", x, x), 2).indices,
    ],
)
def test_interpreter_agrees_with_eager_execution(function):
    np.testing.assert_array_equal(program(function).run([X])[0].tensor, function(tf.constant(X)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.transpose(x)[::-1],
        lambda x: tf.round(x),
        lambda x: tf.where(x > 0, x, -x),
        lambda x: tf.reduce_max(tf.nn.relu(x), 1),
        lambda x: tf.cast(x, tf.int32) // 2,
        lambda x: tf.floor(tf.round(x) * 0.5 + 1.0),
    ],
)
def test_exact_results_get_no_allowance(function):
    assert measured(function)[1].max() <= np.finfo("float32").tiny


def test_a_channels_first_convolution_runs_without_xla():
    kernel = X[:, :3, :2, None] * np.ones(2, "float32")
    image = X.reshape(1, 2, 4, 3)
    traced = program(lambda x: tf.nn.conv2d(x, kernel, [1, 1, 2, 1], "SAME", "NCHW"), image)
    expected = tf.nn.conv2d(image.transpose(0, 2, 3, 1), kernel, [1, 2, 1, 1], "SAME")
    np.testing.assert_array_equal(
        traced.run([image])[0].tensor, tf.transpose(expected, (0, 3, 1, 2))
    )


def test_an_ordinary_result_gets_a_few_ulps():
    clean, allowed = measured(lambda x: x * 1.1)
    np.testing.assert_allclose(allowed / np.abs(clean) / EPS, 16, rtol=0.2)


def test_cancellation_widens_the_allowance_only_where_it_happens():
    x = np.array([[1000.1, -1000.1, 0.3], [0.1, 0.1, 0.1]], "float32")
    _, (cancelling, plain) = measured(lambda x: tf.reduce_sum(x, 1), x)
    assert cancelling > 1000 * plain


def test_a_rounded_quotient_is_open_only_near_a_whole_number():
    x = np.float32([0.5, 0.55, 6.0])
    _, allowed = measured(lambda x: x // np.float32([0.1, 0.1, 3.0]), x)
    assert (allowed >= 1).tolist() == [True, False, False]


def test_a_remainder_is_as_open_as_its_dividend_unless_nothing_is_rounded():
    tiny = np.float32(2**-19 * (1 + 5 / 2**11))
    x, divisors = np.float32([30, 0.5, 2**20, 7.3]), np.float32([2**-19 * 1.0001, tiny, 3, 2])
    traced = program(lambda x: x % divisors, x)
    clean = np.array(traced.run([x])[0].tensor)
    runs = np.array([traced.run([x], noise.Noise(n))[0].tensor for n in range(40, 80)])
    spread = np.ptp(runs, axis=0)
    # One ulp of 30 is nearly that divisor, so whole ulps would all give about the same remainder.
    assert spread[0] > 0.8 * divisors[0] and spread[1] > 0 and (runs[:, 2] == clean[2]).all()
    assert 0 < spread[3] < 16 * EPS * 7.3
    up, down = (np.array(traced.run([x], noise.Noise(n))[0].tensor) for n in (0, 1))
    assert (up[0], down[0]) == (0, divisors[0])


def test_a_remainder_of_halves_is_open_only_if_its_multiple_is_rounded_in_float32():
    x, divisors = np.float16([535.5, 7.5]), np.float16([4.237e-4, 2])
    traced = program(lambda x: x % divisors, x)
    clean = np.array(traced.run([x])[0].tensor)
    runs = [np.array(traced.run([x], HalfNoise(n))[0].tensor) for n in range(2)]
    assert [bool(each) for each in (np.array(runs) != clean).any(axis=0)] == [True, False]


def test_an_underflow_may_or_may_not_be_flushed():
    _, allowed = measured(lambda x: tf.math.log(tf.exp(x)), np.float32([-89, -20]))
    assert np.isinf(allowed).tolist() == [True, False]


def test_noise_reaches_into_loops():
    def doubling(trips):
        def body(i, h):
            return i + 1, h * 2.1 - 1.1

        return lambda x: tf.while_loop(lambda i, h: i < trips, body, (0, x))[1]

    x = np.float32([1.0])
    assert measured(doubling(12), x)[1] > 1000 * measured(doubling(1), x)[1] > 0


def test_a_saturated_function_stays_in_its_range():
    _, allowed = measured(lambda x: tf.math.log(tf.sigmoid(x)), np.float32([-30]))
    assert np.isfinite(allowed).all()


@pytest.mark.parametrize(
    ("function", "loops"),
    [
        (loop, 1),
        (lambda x: loop(loop(x)), 2),
        (lambda x: loop(x) + loop(x), 1),
        (lambda x: loop(x, trips=1), 0),
        (lambda x: loop(x)[:0], 0),
        (lambda x: x + loop(tf.ones(3)), 0),
    ],
)
def test_only_loops_that_a_converter_must_keep_are_counted(function, loops):
    assert len(program(function).run([X])[0].loops) == loops


def test_results_that_share_no_op_are_run_apart():
    def function(x):
        h = tf.exp(x)
        return h + 1, loop(x), x, tf.sqrt(h)

    whole = program(function)
    parts = sorted(whole.split(), key=lambda part: part.results)
    assert [part.results for part in parts] == [[0, 3], [1], [2]]
    values = whole.run([X])
    for part in parts:
        for place, value in zip(part.results, part.run([X]), strict=True):
            np.testing.assert_array_equal(value.tensor, values[place].tensor)
        assert part.steps < whole.steps


@pytest.mark.parametrize(
    ("function", "x", "exact"),
    [
        (
            lambda x: tf.math.real(tf.signal.rfft(x)),
            # Most of a tone's spectrum is zero, but for the rounding of the terms that cancel.
            np.cos(np.arange(60) * np.pi / 5)[None],
            lambda x: np.fft.rfft(x).real,
        ),
        (
            lambda x: tf.image.adjust_contrast(x, 2.0),
            np.float64([[[[100.1], [300.3]], [[200.2], [200.3]]]]),
            lambda x: (x - x.mean()) * 2 + x.mean(),
        ),
        (tf.tan, np.float64([1.5877, 0.3]), lambda x: np.sin(x) / (np.cos(x) + EPS / 2)),
    ],
)
def test_an_error_that_comes_from_the_operands_is_allowed_and_a_planted_one_is_not(
    function, x, exact
):
    x = x.astype("float32")
    clean, allowed = measured(function, x)
    error = np.abs(exact(x.astype("float64")) - clean)
    assert (error <= allowed).all()
    assert (error > 16 * EPS * np.abs(clean)).any()
    assert allowed.max() < 1e-4 * np.abs(clean).max()


def test_a_long_sum_may_be_added_up_term_by_term_and_a_planted_error_still_shows():
    x = np.full((1, 16_000), 0.1, "float32")
    clean, allowed = measured(lambda x: tf.reduce_sum(x, 1), x)
    error = np.abs(np.cumsum(x)[-1] - clean)
    assert 100 * EPS * clean < error < allowed < 1e-3 * clean


@pytest.mark.parametrize(
    "product",
    [tf.matmul, lambda x, kernel: tf.nn.conv1d(x[None], kernel[None], 1, "VALID")],
    ids=["matmul", "convolution"],
)
def test_a_long_product_may_be_added_up_on_its_bias(product):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1e-4, 1e-4, (200, 4608)).astype("float32")
    kernel, bias = rng.uniform(-0.03, 0.03, (4608, 1)).astype("float32"), np.float32([0.56])
    clean, allowed = measured(lambda x: tf.nn.bias_add(product(x, kernel), bias), x)
    terms = np.hstack([np.tile(bias, (len(x), 1)), x * kernel.T])
    error = np.abs(np.cumsum(terms, axis=1)[:, -1] - clean.ravel())
    assert 24 * EPS * bias < error.max() < allowed.min() <= allowed.max() < 2e-5


@pytest.mark.parametrize(
    ("function", "x", "formula"),
    [
        (tf.acosh, 1.00002, lambda x: np.log(x + np.sqrt(x * x * np.float32(1 + EPS) - 1))),
        (tf.tanh, 60.0, lambda x: np.sinh(x) * (1 - 120 * EPS) / np.cosh(x)),
    ],
)
def test_a_shader_may_have_the_error_of_the_formula_that_wgsl_gives(function, x, formula):
    x = np.float32([x])
    traced = program(function, x)
    clean = np.array(traced.run([x])[0].tensor)
    runs = [np.array(traced.run([x], ShaderNoise(n))[0].tensor) for n in range(8)]
    assert 1e-5 / 2 < np.abs(formula(x) - clean) < allowance(clean, runs) < 1e-3


def test_a_long_einsum_in_fp16_may_add_its_terms_in_another_order():
    x = np.random.default_rng(0).uniform(0, 1, (64, 400)).astype("float16")

    def products(x):
        return tf.einsum("...ij,...kj->...ik", x[None], x[None])

    traced = program(products, x)
    clean = np.array(traced.run([x])[0].tensor)
    runs = [np.array(traced.run([x], HalfNoise(n))[0].tensor) for n in range(8)]
    allowed = allowance(clean, runs)
    assert (np.abs(np.array(products(x[:, ::-1]), float) - clean) <= allowed).all()
    assert np.median(allowed / clean) < 0.03


def test_a_scale_in_fp16_may_be_folded_into_the_kernel_before_it():
    rng = np.random.default_rng(0)
    x = rng.uniform(-100, 100, (500, 9)).astype("float16")
    kernel, bias, scale = (rng.uniform(-1, 1, each).astype("float16") for each in [(9, 4), 4, 4])

    def allowed(function):
        traced = program(function, x)
        clean = np.array(traced.run([x])[0].tensor, float)
        runs = [np.array(traced.run([x], HalfNoise(n))[0].tensor) for n in range(48)]
        return clean, allowance(clean, runs)

    clean, with_a_scale = allowed(lambda x: (x @ kernel + bias) * scale)
    folded = x.astype(float) @ (kernel * scale).astype(float) + bias * scale
    assert (np.abs(folded - clean) <= with_a_scale).all()
    assert np.median(with_a_scale / np.abs(clean)) < 0.01

    # No converter folds a scale through a ReLU, so there the allowance stays too narrow for it.
    clean, past_a_relu = allowed(lambda x: tf.nn.relu(x @ kernel + bias) * scale)
    assert (np.abs(folded - clean) > past_a_relu)[clean != 0].any()


@pytest.mark.parametrize(
    "squares", [lambda x: tf.matmul(x, x, transpose_b=True), lambda x: tf.einsum("ik,jk->ij", x, x)]
)
def test_a_long_product_of_two_inputs_may_add_one_term_after_another(squares):
    x = np.resize(np.float32([0.1, 2.5, 1.5]), (1, 16000))
    clean, allowed = measured(squares, x)
    assert 100 * EPS * clean < np.abs(np.cumsum(x * x)[-1] - clean) < allowed < 3e-4 * clean


def test_a_long_product_with_a_weight_gets_no_more_allowance_than_a_short_one():
    x = np.resize(np.float32([0.1, 2.5, 1.5]), (1, 16000))
    clean, allowed = measured(lambda row: row @ x.T, x)
    assert allowed < 20 * EPS * clean


def test_a_fake_quantization_of_zeros_may_be_off_by_the_last_bit_of_its_range():
    quantized = partial(tf.quantization.fake_quant_with_min_max_args, min=-1.3, max=2.1)
    _, allowed = measured(quantized, np.zeros(3, "float32"))
    assert allowed.min() > EPS and allowed.max() < 1e-5


def test_only_the_scores_that_a_soft_suppression_lowered_are_inexact():
    boxes = [[0, 0, 1, 1], [2, 2, 3, 3], [0, 0, 1, 0.9]]
    _, allowed = measured(
        lambda x: tf.image.non_max_suppression_with_scores(boxes, x, 3, soft_nms_sigma=0.5)[1],
        np.float32([0.9, 0.8, 0.7]),
    )
    assert allowed[:2].max() <= np.finfo("float32").tiny < allowed[2] < 1e-5


def test_a_chaotic_result_gets_no_narrow_allowance_by_chance():
    x = np.random.default_rng(0).uniform(1e5, 1e6, 2000).astype("float32")
    traced = program(lambda x: tf.tan(x * x), x)
    clean = np.array(traced.run([x])[0].tensor)
    runs = [np.array(traced.run([x], noise.Noise(n))[0].tensor) for n in range(48)]
    assert allowance(clean, runs[:8]).min() < 0.5 < 1 < allowance(clean, runs).min()


def test_a_run_stops_at_its_budget():
    with pytest.raises(interpreter.TooLong):
        program(lambda x: loop(x, trips=10**6)).run([X], budget=500)
