"""A shorter input is taken only if each window still fits it."""

import numpy as np
import pytest

from kconform.worker.model import windows
from kconform.worker.model.eager import EagerModel
from kconform.worker.model.loading import keras

pytestmark = [pytest.mark.toolchains, pytest.mark.xdist_group("tensorflow")]

layers = keras.layers


@pytest.mark.parametrize(
    "layer",
    [
        lambda: layers.Conv2D(2, 2),
        lambda: layers.Conv2D(2, 2, dilation_rate=(1, 2)),
        lambda: layers.DepthwiseConv2D(2),
        lambda: layers.SeparableConv2D(3, 2),
        lambda: layers.AveragePooling2D(2),
        lambda: layers.MaxPooling2D(2),
    ],
)
def test_a_window_of_two_rows_fits_two_and_not_one(layer):
    network = keras.Sequential([keras.Input((None, None, 2)), layers.Dropout(0.5), layer()])
    model = EagerModel(network, lambda feed: feed["x"])
    first, two, one = ({"x": np.ones((1, rows, 8, 2), "float32")} for rows in (4, 2, 1))
    assert windows.fit(model, first, two)
    assert not windows.fit(model, first, one)
