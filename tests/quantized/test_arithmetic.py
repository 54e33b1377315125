"""The parts of the quantized judge that need no toolchain."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from kconform.judge.evidence import Answer, Expected, Port, Reference, Sample, Slot
from kconform.judge.quantized import faithfulness
from kconform.judge.quantized.fitness import fitness_of
from kconform.judge.quantized.saturation import nearest_bounds, without_lone_ceilings
from kconform.judge.quantized.simulation import Bound, Simulation
from kconform.judge.quantized.twin import Activation, Twin, Weight, levels_of, unpacked
from kconform.judge.verdict import Observation

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(64, 16)).astype("float32"), RNG.normal(size=(16, 8)).astype("float32")
STEP = np.abs(W).max(axis=0) / 127


@seed(0)
@settings(max_examples=30, database=None)
@given(st.sampled_from(["int2", "uint3", "int4", "uint4", "uint6"]), st.data())
def test_levels_are_unpacked_from_the_lowest_bit_on(dtype, data):
    bits, levels = int(dtype[-1]), data.draw(st.lists(st.integers(*levels_of(dtype)), min_size=1))
    number = sum(level % 2**bits << bits * place for place, level in enumerate(levels))
    packed = number.to_bytes(-(-bits * len(levels) // 8), "little")
    assert unpacked(packed, dtype, [len(levels)]).tolist() == levels


def judged(keras, low, high, weight=W, kernel=lambda y: y, calibrated=(), x=X):
    """A dense layer whose result has this range."""
    stored = Weight("w", np.round(weight / STEP) * STEP, STEP)
    result = Activation("y", (high - low) / 255, low, high)

    def load(weights, grids, tapped):
        [(step, offset, least, most)] = grids

        def run(arrays):
            y = arrays[0] @ weights[0]
            return [y if tapped else np.clip(np.round(y / step) * step + offset, least, most)]

        return run

    levels = np.round(kernel(x @ stored.values) / result.step)
    actual = np.clip(levels * result.step, low, high).astype("float32")
    expected = Expected(keras, lambda confirm: np.full(keras.shape, 1e-6))
    reference = Reference([Slot("x")], [Slot("y")], False, [Sample({"x": x}, [expected])])
    seen = Observation([Port(("x",))], None, [Answer([Port(("y",), actual)])])
    simulation = Simulation(Twin([stored], [result], load), [[x]])
    return faithfulness.Faithfulness(reference, seen, simulation, calibrated).verdict()


def test_a_dropped_activation_is_found_in_the_range():
    assert judged(np.clip(X @ W, 0, 6), 0, 6, calibrated=[0]).status == "pass"
    assert judged(np.maximum(X @ W, 0), 0, 3).status == "pass"


@pytest.mark.parametrize("clips", [(), (0.0, 6.0)])
def test_a_range_that_two_tensors_share_is_not_taken_for_the_models_own(clips):
    """The model clips the first half of its input. Calibration alone has clipped the second."""
    ranges = [Activation(name, 0.02, 0, 6) for name in ("relu6", "sum", "transposed sum")]
    ranges[1:] = [replace(each, low=-5, high=5) for each in ranges[1:]]

    def load(weights, grids, tapped):
        def run(arrays):
            a, b = arrays[0]
            c = np.clip(b, *grids[1][2:])
            return [a, b, c] if tapped else [np.clip(a, *grids[0][2:]), np.clip(c, *grids[2][2:])]

        return run

    x = np.array([[-3, 2, 9], [-5.5, 0, 1]], "float32")
    simulation = Simulation(Twin([], ranges, load), [[x]])

    def distance(results):
        return np.abs(np.array(results[0]) - [np.clip(x[0], 0, 6), x[1]]).mean()

    own = nearest_bounds(simulation, distance, simulation.bounds, clips)
    assert distance(simulation.unrounded(own)) == 0


def test_saturation_is_a_fault_only_on_the_samples_of_the_calibration():
    assert judged(X @ W, -2, 2).status == "pass"
    [finding] = judged(X @ W, -2, 2, calibrated=[0]).findings
    assert finding.detail.endswith(faithfulness.IN_THE_RANGES)


def test_slight_saturation_is_not_blamed_on_the_kernels():
    x = np.repeat(X[:1] / 100, 500, axis=0) + X[1:2] * np.eye(500, 1, dtype="float32")
    [finding] = judged(x @ W, -16, (x @ W).max() - 0.6, calibrated=[0], x=x).findings
    assert finding.detail.endswith(faithfulness.IN_THE_RANGES)


def test_a_wrong_kernel_is_told_from_wrong_weights():
    [finding] = judged(X @ W, -16, 16, kernel=lambda y: y * 1.1).findings
    assert finding.locus.in_kernels and finding.detail.endswith(faithfulness.IN_THE_KERNELS)
    [finding] = judged(X @ W, -16, 16, weight=W * 1.1).findings
    assert finding.detail.endswith(faithfulness.IN_THE_FILE)


@pytest.mark.parametrize(
    ("rows", "strays", "steps", "status"),
    [(5000, 2, 3, "pass"), (5000, 3, 3, "fail"), (5000, 1, 6, "fail"), (2000, 1, 3, "fail")],
)
def test_only_a_large_output_may_have_a_few_strays_and_not_far(rows, strays, steps, status):
    """Every row is the same, and an element's allowance is under two steps."""
    x = np.repeat(X[:1] / 5, rows, axis=0)

    def kernel(y):
        y[:strays, 0] += steps * 32 / 255
        return y

    assert judged(x @ W, -16, 16, kernel=kernel, x=x).status == status


def test_a_range_that_only_ends_near_a_limit_is_tried_without_it():
    relu6, chance = [Bound(0, False), Bound(0, True)], Bound(1, True)
    assert without_lone_ceilings(frozenset([*relu6, chance])) == set(relu6)


def test_wrong_weights_show_through_coarse_activations():
    assert judged(X @ W, -127.5, 127.5, weight=W * 1.1).status == "fail"


def test_the_figures_of_an_output():
    keras = np.linspace(-1, 3, 100).reshape(10, 10)
    [figures] = fitness_of({"y": [(keras[:5], keras[:5]), (keras[5:], keras[5:] + 0.8)]})
    assert (figures.error, figures.lost) == pytest.approx((0.2, 0.5)) and not figures.classes
    assert figures.sqnr == round(10 * np.log10((keras**2).sum() / (50 * 0.64)), 1)


def test_a_near_tie_is_no_lost_row_for_the_scores_or_their_label():
    keras = np.array([[0.51, 0.49], [0.9, 0.1], [0.2, 0.8], [0.3, 0.7]])
    actual = np.array([[0.49, 0.51], [0.4, 0.6], [0.2, 0.8], [0.3, 0.7]])
    labels = [(keras.argmax(1), actual.argmax(1))]
    scores, label = fitness_of({"scores": [(keras, actual)], "label": labels})
    assert (scores.agreement, scores.lost, label.agreement, label.lost) == (0.5, 0.25, 0.5, 0)
    assert next(fitness_of({"label": labels})).lost == 0.5
