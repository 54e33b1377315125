"""The probes of a model stay in its domain, and end even where values set the amount of work."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest

from kconform.core.errors import InputError
from kconform.worker.model.subject import Subject
from kconform.worker.search.domain import domain_of
from kconform.worker.search.probes import Prober
from kconform.worker.search.trials import Trials

pytestmark = [pytest.mark.toolchains, pytest.mark.xdist_group("tensorflow")]


@pytest.fixture
def probed(make_case):
    """Give the feeds of a model's batches, and those of its probes."""

    def feeds(body, *ranges):
        case = make_case(body)
        case = replace(case, setup=replace(case.setup, ranges=ranges))
        with contextlib.closing(Subject(case)) as subject:
            trials = Trials(subject)
            prober = Prober(subject, trials, domain_of(subject, in_half=False), trials.of)
            return subject.feeds, [trial.feed for trial in prober.usual()]

    return feeds


def span(feeds, name):
    return min(feed[name].min() for feed in feeds), max(feed[name].max() for feed in feeds)


MIXED = """
    def build():
        ids, user = (keras.Input((3,), dtype="int64", name=name) for name in ("ids", "user"))
        x, positive = (keras.Input((None, 2), name=name) for name in ("x", "positive"))
        outputs = [layers.Embedding(50, 2)(ids), user + 1, x * 2, ops.log(positive)]
        return keras.Model([ids, user, x, positive], outputs)
"""


def test_each_input_goes_as_far_as_keras_takes_it_whatever_the_others_do(probed):
    _, feeds = probed(MIXED, ("positive", 0.5, 1e9))
    assert span(feeds, "ids")[1] == 49 and span(feeds, "user")[1] > 2**62
    assert 9e5 < span(feeds, "x")[1] <= 1e6 and span(feeds, "x")[0] < -9e5
    assert span(feeds, "positive")[0] >= 0.5 and span(feeds, "positive")[1] > 9e8
    assert {1, 16_000} <= {feed["x"].shape[1] for feed in feeds}
    assert any(not feed["ids"].any() for feed in feeds)


def test_no_call_leaves_a_range_not_even_a_made_up_one(probed):
    batches, feeds = probed(MIXED, ("x", 10, 10.5), ("user", 2**62, 2**62 + 9), ("positive", 1, 2))
    for name, (low, high) in {"x": (10, 10.5), "user": (2**62, 2**62 + 9)}.items():
        least, greatest = span([*batches, *feeds], name)
        assert low <= least < greatest <= high


@pytest.mark.parametrize(
    ("ranges", "words"),
    [([("ids", 0.2, 0.8)], "where int64 has no value"), ([("x", 0, 1)] * 2, "twice for 'x'")],
)
def test_a_range_that_cannot_hold_is_refused(probed, ranges, words):
    with pytest.raises(InputError, match=words):
        probed(MIXED, *ranges)


@pytest.mark.parametrize(
    "work",
    [
        "tf.while_loop(lambda i: i < n, lambda i: [i + 1], [0])[0]",
        "tf.reduce_sum(tf.ones([n, n], tf.int32))",
    ],
)
def test_a_value_that_sets_the_work_is_not_driven_to_its_end(probed, work):
    _, feeds = probed(f"""
        import tensorflow as tf

        class Model(keras.Model):
            def call(self, x):
                n = tf.reduce_max(x)
                return x + {work}

        def build():
            return Model()

        def inputs():
            return {{"x": np.int32([[1, 2]])}}
    """)
    assert 100 < span(feeds, "x")[1] <= 300


def test_a_fixed_batch_of_one_gets_as_many_rows_as_a_dynamic_one(probed):
    def rows_like_the_samples(batch):
        _, feeds = probed(f"""
            def build():
                x = keras.Input(batch_shape=({batch}, 8), name="x")
                return keras.Model(x, layers.Dense(2)(x))
        """)
        rows = np.unique(np.concatenate([feed["x"] for feed in feeds]), axis=0)
        return np.sum((np.abs(rows).max(1) <= 2) & (np.abs(rows).min(1) > 1e-3))

    assert min(map(rows_like_the_samples, (1, None))) >= 24


@pytest.mark.parametrize("batch", [1, None])
def test_no_probe_names_a_sample_since_reports_hold_its_description(make_case, batch):
    ids = [71_234_567, 71_234_999, 83_456_789]
    case = make_case(f"""
        def build():
            user = keras.Input(batch_shape=({batch}, 1), dtype="int64", name="user")
            return keras.Model(user, user % 7)

        def inputs():
            return {{"user": np.int64({ids})[:, None]}}
    """)
    with contextlib.closing(Subject(case)) as subject:
        trials = Trials(subject)
        usual = list(Prober(subject, trials, domain_of(subject, in_half=False), trials.of).usual())
    ends = {end for trial in usual for _, *both in trial.probe.ranges for end in both}
    assert ends.isdisjoint(each + step for each in ids for step in (0, 1, 2**32))
    assert {each + 2**32 for each in ids} <= {n for t in usual for n in t.feed["user"].flat}


def test_a_probe_is_left_out_where_tensorflow_chooses_among_equal_scores(probed):
    _, probes = probed("""
        import tensorflow as tf

        def build():
            boxes, scores = keras.Input((6, 1, 4), name="boxes"), keras.Input((6, 2), name="scores")
            suppress = lambda x: tf.image.combined_non_max_suppression(*x, 2, 4).nmsed_boxes
            return keras.Model([boxes, scores], layers.Lambda(suppress, (4, 4))([boxes, scores]))
    """)
    assert max(feed["scores"].max() for feed in probes) > 1e5
    assert all(row.any() for feed in probes for row in feed["scores"])


def test_a_probe_is_left_out_where_a_cast_overflows_a_narrow_integer(probed):
    source = """
        def build():
            x = keras.Input((6,), name="x")
            return keras.Model(x, keras.ops.cast(abs(x), "{}"))
    """
    for dtype, is_past_a_byte in (("uint8", False), ("int32", True)):
        _, probes = probed(source.format(dtype))
        assert (max(abs(feed["x"]).max() for feed in probes) >= 256) == is_past_a_byte


def test_a_layer_that_only_holds_embeddings_is_no_table(probed):
    _, probes = probed("""
        class Tokens(layers.Layer):
            def __init__(self):
                super().__init__()
                self.embeddings_initializer, self.table = "uniform", layers.Embedding(77, 2)

            def call(self, ids):
                return self.table(ids)

        def build():
            return keras.Sequential([keras.Input((8,), dtype="int32", name="ids"), Tokens()])
    """)
    assert max(feed["ids"].max() for feed in probes) == 76


def test_a_loop_that_overflows_at_one_length_is_not_tried_at_a_much_longer_one(make_case):
    case = make_case("""
        def build():
            x = keras.Input((None, 1), name="x")
            growing = keras.initializers.Constant(4.0)
            return keras.Model(x, layers.SimpleRNN(1, None, recurrent_initializer=growing)(x))
    """)
    with contextlib.closing(Subject(case)) as subject:
        trials = Trials(subject)
        taken = list(Prober(subject, trials, {}, trials.of).usual())
    lengths = {shape[1] for probe in trials.spent for _, shape in probe.shapes}
    assert 100 in lengths and 16_000 not in lengths
    assert max(trial.feed["x"].shape[1] for trial in taken) < 100
