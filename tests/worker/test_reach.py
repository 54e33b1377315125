"""What a trace alone tells of an op's operands never leaves out a value that they can have."""

import pytest
import tensorflow as tf

from kconform.worker.trace.reach import reaches_in

pytestmark = pytest.mark.toolchains
KERNEL = [[1.0, -2.0], [0.5, 3.0]]


def facts_of(function):
    """The facts of the function's result, for a float input and an integer one."""
    marked = tf.function(lambda x, ids: tf.sign(function(x, ids)), autograph=False)
    trace = marked.get_concrete_function(
        tf.TensorSpec((None, 2)), tf.TensorSpec((None, 2), "int32")
    )
    [reach] = (reach for op, reach in reaches_in(trace).items() if op.type == "Sign")
    return reach.facts()


def looped(step, x):
    """Each trip hands its result on, so the last value has it only from the third trip."""
    state = tf.while_loop(
        lambda i, *_: i < 3, lambda i, a, b, c: (i + 1, step(a), a, b), (0, *[x @ KERNEL] * 3)
    )
    return state[-1]


def masked_mean(x, ids):
    keep = tf.cast(ids != 0, "float32")
    return tf.reduce_sum(x @ KERNEL * keep, 1) / tf.reduce_sum(keep, 1)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, ids: x, {"fed": True, "size": "large", "sign": "any", "finite": False}),
        (lambda x, ids: x @ KERNEL, {"size": "large", "finite": True}),
        (lambda x, ids: tf.exp(tf.constant(KERNEL)), {"fed": False}),
        (lambda x, ids: tf.math.reduce_variance(x, 1) + 1e-6, {"sign": "positive"}),
        (lambda x, ids: tf.math.reduce_variance(x, 1) + 1e-12, {"sign": "nonnegative"}),
        (lambda x, ids: x + 1e-3, {"sign": "any"}),
        (lambda x, ids: tf.abs(x) - 1, {"sign": "any"}),
        (lambda x, ids: tf.maximum(x, 1e-3) * 1e-9, {"sign": "nonnegative"}),
        (lambda x, ids: tf.exp(x @ KERNEL), {"size": "huge", "finite": False}),
        (lambda x, ids: x @ KERNEL * tf.math.rsqrt(tf.constant(KERNEL) + 3), {"finite": True}),
        (lambda x, ids: tf.tanh(x), {"size": "small"}),
        (masked_mean, {"finite": False}),
        (lambda x, ids: masked_mean(x, ids)[:, None] @ [[1.0]], {"finite": False}),
        (lambda x, ids: x @ KERNEL / (tf.abs(x @ KERNEL) + 1), {"finite": True}),
        (lambda x, ids: tf.sqrt(x @ KERNEL), {"finite": False}),
        (lambda x, ids: tf.gather(KERNEL, ids), {"fed": True, "size": "small", "finite": True}),
        (lambda x, ids: ids + 1, {"size": "large"}),
        (lambda x, ids: tf.reduce_sum(tf.cast(ids > 0, "int32")), {"size": "small"}),
        (lambda x, ids: tf.cast(ids > 0, "int32") * 2**23, {"size": "large"}),
        (lambda x, ids: looped(tf.tanh, x), {"finite": True}),
        (lambda x, ids: looped(tf.math.log, x), {"finite": False}),
        (
            lambda x, ids: tf.cond(ids[0, 0] > 0, lambda: 1.0, lambda: 0.0),
            {"fed": True, "sign": "nonnegative"},
        ),
    ],
)
def test_facts(function, expected):
    assert expected.items() <= facts_of(function).items()


def test_a_variable_is_fed_only_if_it_is_written():
    weight, state = tf.Variable(1.0), tf.Variable(1.0)

    def remembered(x, ids):
        before = state.read_value()
        state.assign(x[0, 0])
        return before

    assert not facts_of(lambda x, ids: weight + 1)["fed"]
    assert facts_of(remembered)["fed"]
