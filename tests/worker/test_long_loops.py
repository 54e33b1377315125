"""A long loop is left to TensorFlow, and gives what it gives step by step."""

import numpy as np
import pytest
import tensorflow as tf

from kconform.worker.model.eager import EagerModel
from kconform.worker.model.loading import keras
from kconform.worker.model.long_loops import ops_within
from kconform.worker.model.watching import watching
from kconform.worker.reference.interpreter import Program

pytestmark = [pytest.mark.toolchains, pytest.mark.xdist_group("tensorflow")]

layers = keras.layers


class OwnCell(layers.SimpleRNNCell):
    pass


@pytest.mark.parametrize(
    ("rnn", "traced"),
    [
        (lambda: layers.Bidirectional(layers.GRU(3, return_sequences=True)), True),
        (lambda: layers.LSTM(3, go_backwards=True), True),
        (lambda: layers.RNN(OwnCell(3)), False),
    ],
)
@pytest.mark.filterwarnings("ignore:.*was passed an input with a mask")
def test_only_keras_own_cells_run_through_a_trace(rnn, traced):
    model = keras.Sequential([keras.Input((None, 2)), layers.Masking(), rnn()])
    x = np.random.default_rng(0).normal(size=(2, 200, 2)).astype("float32")
    x[1, 150:] = 0
    eager, counts = EagerModel(model, lambda feed: feed["x"]), []
    with watching(lambda op, inputs, *_: counts.append(ops_within(op, inputs))):
        [given] = eager.outputs({"x": x})
    assert (len(counts) < 200) == traced and sum(counts) > 2000
    assert not any("inner_loop" in vars(layer) for layer in model._flatten_layers())
    np.testing.assert_allclose(given, model(x), atol=1e-6)


def test_a_hurried_run_has_a_value_that_only_a_late_trip_changes():
    def trip(i, x):
        return i + 1, tf.cond(tf.equal(i, 90), lambda: x * 2, lambda: x)

    function = tf.function(lambda x: tf.while_loop(lambda i, x: i < 100, trip, (0, x))[1])
    x = np.float32([1, 2])
    [value] = Program(function.get_concrete_function(x)).hurried().run([x])
    assert value.tensor.numpy().tolist() == [2, 4]


@pytest.mark.parametrize(("steps", "seen"), [(64, 64), (300, 64)])
def test_a_hurried_run_gives_the_same_results_and_counts_the_loop(steps, seen):
    function = tf.function(lambda x: tf.scan(lambda h, row: tf.tanh(h + row), x, tf.zeros(2)))
    x = np.random.default_rng(0).normal(size=(steps, 2)).astype("float32")
    whole = Program(function.get_concrete_function(x))
    hurried, ops = whole.hurried(), []
    [value] = hurried.run([x], lambda op, *_: ops.append(op.type))
    assert (ops.count("Tanh"), hurried.skipped_trips) == (seen, steps > seen)
    assert value.fed and len(value.loops) == 1
    np.testing.assert_allclose(value.tensor, whole.run([x])[0].tensor, atol=1e-6)
