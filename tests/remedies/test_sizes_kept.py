"""The remedies for dynamic sizes give Keras' eager values at every size."""

import itertools

import numpy as np
import pytest
from remedied import Remedied, tf

from kconform.worker.model.layer_calls import LAYER_REMEDIES, in_place, remedied_calls
from kconform.worker.model.loading import keras

pytestmark = [pytest.mark.toolchains, pytest.mark.xdist_group("tensorflow")]

layers = keras.layers


def traced(shape, *parts):
    model = keras.Sequential([keras.Input(shape), *parts])
    with in_place(remedied_calls(model, LAYER_REMEDIES)):
        function = tf.function(model).get_concrete_function(tf.TensorSpec((None, *shape)))
    assert not any("call" in vars(layer) for layer in model.layers)
    return model, function


def noise(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype("float32")


@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
def test_a_center_crop_enlarges_what_is_too_small_and_only_cuts_the_rest(data_format):
    first = data_format == "channels_first"
    shape = (2, None, None) if first else (None, None, 2)
    model, function = traced(shape, layers.CenterCrop(5, 8, data_format))
    for size in itertools.product((1, 4, 5, 12), (1, 7, 8, 9, 21)):
        x = noise(1, 2, *size) if first else noise(1, *size, 2)
        np.testing.assert_array_equal(np.array(function(x)), np.array(model(x)), strict=True)


@pytest.mark.parametrize(
    ("step", "parts"),
    [
        ((3,), lambda: [layers.TimeDistributed(layers.Dense(2))]),
        ((None, 3), lambda: [layers.TimeDistributed(layers.Conv1D(2, 2))]),
        ((4, 3), lambda: [layers.Masking(), layers.TimeDistributed(layers.SimpleRNN(2))]),
    ],
)
def test_time_distributed_takes_as_many_steps_as_there_are(step, parts):
    model, function = traced((None, *step), *parts())
    for rows, steps in ((1, 3), (3, 1), (2, 2)):
        x = noise(rows, steps, *(size or 5 for size in step))
        x[0, -1, -1] = 0
        np.testing.assert_allclose(function(x), model(x), atol=1e-6, strict=True)


@pytest.mark.parametrize("resize", [tf.image.resize, tf.compat.v1.image.resize])
def test_a_nearest_resize_picks_the_same_pixels_on_their_edges(resize):
    def function(x):
        return resize(x, (6, 7), method="nearest")

    made = Remedied("nearest_by_gather", function, [noise(1, 2, 2, 1)], dynamic=3)
    assert "ResizeNearestNeighbor" not in made.ops
    for size in (*range(1, 100), *range(1800, 1830)):
        made.agrees(noise(1, size, min(size, 99), 1))


def test_a_slice_that_empties_an_axis_gathers_nothing_from_an_empty_tensor():
    """OpenVINO would crash on such a gather."""
    x = noise(1, 3, 3, 2)
    made = Remedied("slice_by_gather", lambda x: x[:, ::2, -5::-3, 0], [x])
    gathers = [op for op in made.after.graph.get_operations() if op.type == "GatherV2"]
    assert [0 in op.inputs[0].shape for op in gathers] == [False, False]
    made.agrees(x)


@pytest.mark.parametrize("mode", ["CONSTANT", "REFLECT", "SYMMETRIC"])
@pytest.mark.parametrize("paddings", [[[0, 0], [3, 1], [0, 2]], [[0, 1], [2, 0], [0, 0]]])
def test_a_padding_by_gather_takes_any_length(mode, paddings):
    def function(x):
        return tf.pad(x, paddings, mode, 7 if mode == "CONSTANT" else 0)

    made = Remedied("move_by_gather", function, [noise(2, 4, 3)], dynamic=2)
    assert made.ops.isdisjoint({"Pad", "PadV2", "MirrorPad"})
    shortest = {"CONSTANT": 1, "REFLECT": 4, "SYMMETRIC": 3}[mode]
    for rows, length in ((2, shortest), (3, 9)):
        made.agrees(noise(rows, length, 3))
