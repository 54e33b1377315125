"""What is left of a model after a node is cut out, and what it is fed."""

import numpy as np
import pytest
import tensorflow as tf

from kconform.judge.evidence import Slot
from kconform.worker.model import cut
from kconform.worker.model.loading import keras

pytestmark = [pytest.mark.toolchains, pytest.mark.xdist_group("tensorflow")]

layers = keras.layers


def test_the_strings_of_a_cut_node_are_fed_as_text():
    words = keras.Input((2,), dtype="string", name="words")
    lower = layers.Lambda(tf.strings.lower, output_shape=(2,), dtype="string")(words)
    model = keras.Model(words, {"ids": layers.StringLookup(vocabulary=["cat", "sät"])(lower)})
    feed = {"words": np.array([["Sät", "CAT"]], object)}
    rest, [fed] = cut.without(model, [Slot("words")], [feed], ["0"])
    [strings] = fed.values()
    assert strings.tolist() == [["sät", "cat"]]
    assert rest(tf.constant(strings))["ids"].numpy().tolist() == [[2, 1]]
