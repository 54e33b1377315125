"""The routes that train. Those tests that need TFF take its Python from KCONFORM_TFF_PYTHON."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kconform.checking.checker import Checker
from kconform.checking.explain.explainer import Explainer, Policy
from kconform.checking.explain.explanation import Reproduction
from kconform.core.case import Case, load_case
from kconform.core.finding import Kind, Stage
from kconform.core.paths import CASES
from kconform.core.result import Status
from kconform.core.route import Conditions
from kconform.judge.evidence import Expected
from kconform.judge.training import Trained, TrainingStep, judge_training
from kconform.processes import isolation
from kconform.processes.probe import probe
from kconform.routes import ROUTES

BOTH = pytest.mark.parametrize("route", ["tff", "tff_functional"])
SOURCE = """
import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers, regularizers

KERAS = 2
{extra}

def build():
    x = keras.Input((3,), name="x")
    model = {model}
    rng = np.random.default_rng(0)
    model.set_weights([rng.uniform(0.25, 1, w.shape) for w in model.weights])
    return model
"""
#: Its own weight is made after its layer's, but listed before them.
LATE = """
class Late(layers.Layer):
    def build(self, shape):
        self.inner = layers.Dense(3, use_bias=False)
        self.inner.build(shape)
        self.own = self.add_weight("own", (3, 3))

    def call(self, x):
        return tf.tanh(self.inner(x)) @ self.own
"""


def case_of(model, extra=""):
    return Case("case", SOURCE.format(model=model, extra=extra), keras=2)


def chain(*layers, extra=""):
    return case_of(f"keras.Sequential([x, {', '.join(layers)}])", extra)


PLAIN = chain("layers.Dense(2, 'tanh')")
PENALIZED = chain(
    "layers.Dense(4, 'tanh', activity_regularizer=regularizers.L2(0.25))",
    "layers.BatchNormalization()",
    "layers.Dense(2, kernel_regularizer=regularizers.L1(1e-4))",
)


@pytest.fixture
def by_keras(real_checker):
    """Checks a case on a route that trains with `train_on_batch`."""
    if not real_checker.stack.has_keras(2):
        pytest.skip("needs Keras 2")

    def check(case, driver="by_keras"):
        route = replace(ROUTES["keras_file"], name="fit", driver=f"planted:{driver}", trains=True)
        return real_checker.check(case, route).verdict

    return check


def test_the_reference_is_the_step_that_keras_itself_takes(by_keras):
    assert by_keras(PENALIZED).aspects == {Kind.VALUES: Status.PASS, Kind.LOSSES: Status.PASS}
    assert by_keras(PLAIN).aspects == {Kind.VALUES: Status.PASS}


def test_the_gradient_of_fused_batch_normalization_has_an_allowance(by_keras):
    case = chain("layers.Dense(8)", "layers.Reshape((2, 2, 2))", "layers.BatchNormalization()")
    assert by_keras(case).status is Status.PASS


def test_the_smallest_penalty_is_missed_beside_the_largest(by_keras):
    [finding] = by_keras(PENALIZED, "by_keras_less_one_penalty").findings
    assert finding.kind is Kind.LOSSES
    assert finding.detail.startswith("the weights are those of a step without model.losses[1] ")


def test_a_step_that_is_a_tenth_of_a_percent_too_long_is_caught(by_keras):
    [finding] = by_keras(PLAIN, "by_keras_too_fast").findings
    assert (finding.kind, finding.stage) == (Kind.VALUES, Stage.COMPARE)


def test_training_leaves_the_model_as_it_was_for_other_routes(by_keras, real_checker):
    case = replace(PENALIZED, name="shared")
    by_keras(case)
    assert real_checker.check(case, ROUTES["concrete"]).verdict.status is Status.PASS


@pytest.mark.parametrize(
    ("case", "status", "why"),
    [
        (chain("layers.Dense(2)", "layers.Dropout(0.5)"), Status.SKIPPED, "random numbers"),
        (chain("layers.GaussianNoise(0.1)", "layers.Dense(2)"), Status.SKIPPED, "random numbers"),
        (chain("layers.Dense(2, trainable=False)"), Status.SKIPPED, "no trainable weights"),
        (
            case_of("keras.Model(x, tf.argmax(layers.Dense(2)(x), 1))"),
            Status.SKIPPED,
            "no float output",
        ),
        (
            case_of("keras.Model(x, tf.reduce_sum(layers.Dense(2)(x)))"),
            Status.SKIPPED,
            "one row for each example",
        ),
        (
            case_of(
                "keras.Model(x, layers.Dense(2)(x)); "
                "model.add_loss(lambda: tf.reduce_sum(model.weights[0]))"
            ),
            Status.SKIPPED,
            "clone of it trains differently",
        ),
        (
            case_of("keras.Model(x, tf.sqrt(-tf.square(layers.Dense(2)(x))))"),
            Status.INCONCLUSIVE,
            "not finite",
        ),
        (replace(PLAIN, keras=3), Status.SKIPPED, "only Keras 2"),
    ],
)
def test_a_model_without_one_right_step_gets_a_reason(by_keras, case, status, why):
    verdict = by_keras(case)
    assert verdict.status is status and why in verdict.reason.text


@pytest.mark.parametrize(
    ("loss", "penalty", "reason"),
    [
        (0.5, 1e-2, None),
        (0.5, 1e-5, "model.losses[0] moves no weight"),
        (1e-5, 0.5, "the loss moves no weight"),
        (0.0, 0.0, "the step moves no weight"),
    ],
)
def test_a_part_of_the_step_that_could_hide_makes_a_match_inconclusive(loss, penalty, reason):
    before = np.ones(2, "float32")
    after = Expected(before - loss - penalty, lambda confirm: np.full(2, 1e-4))
    step = TrainingStep(["w"], [before], [after], 1, lambda left_out: [before - loss])
    verdict = judge_training(Trained(step, [after.value]))
    assert verdict.status is (Status.INCONCLUSIVE if reason else Status.PASS)
    assert (reason or "") in str(verdict.reason)


def test_the_routes_are_skipped_where_tff_is_absent(real_checker):
    if "tensorflow-federated" in real_checker.stack.versions:
        pytest.skip("TFF is installed")
    verdict = real_checker.check(PLAIN, ROUTES["tff"]).verdict
    assert verdict.reason.text == "not installed: tensorflow-federated"


@pytest.fixture(scope="module")
def federated(tmp_path_factory):
    stack = probe(os.environ.get("KCONFORM_TFF_PYTHON"))
    if "tensorflow-federated" not in stack.versions or isolation.obstacle():
        pytest.skip("needs KCONFORM_TFF_PYTHON and a private network")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NOTE", str(tmp_path_factory.mktemp("note") / "killed"))
        with contextlib.closing(Checker(stack, [], Conditions(300))) as checker:
            yield checker


@BOTH
def test_several_inputs_and_dict_outputs_pass(federated, route):
    case = case_of(
        "keras.Model({'x': x, 'a': (a := keras.Input((2,), name='a'))}, {"
        "'z': layers.Dense(2)(x) * a, 'y': layers.Dense(3, 'tanh')(a), 'n': tf.argmax(x, 1)})"
    )
    assert federated.check(case, ROUTES[route]).verdict.status is Status.PASS


@BOTH
def test_weights_are_told_apart_whatever_order_they_were_made_in(federated, route):
    assert federated.check(chain("Late()", extra=LATE), ROUTES[route]).verdict.status is Status.PASS


def test_from_keras_model_keeps_a_kernel_penalty_and_batch_normalization(federated):
    case = chain("layers.BatchNormalization()", "layers.Dense(2, kernel_regularizer='l1')")
    assert federated.check(case, ROUTES["tff"]).verdict.aspects[Kind.LOSSES] is Status.PASS
    assert (
        "batch normalization" in federated.check(case, ROUTES["tff_functional"]).verdict.reason.text
    )


def test_a_recurrent_layer_trains_from_the_given_weights(federated):
    case = chain("layers.Reshape((3, 1))", "layers.SimpleRNN(2)")
    assert federated.check(case, ROUTES["tff"]).verdict.status is Status.PASS


@BOTH
def test_a_planted_fault_is_caught(federated, planted, route):
    [finding] = federated.check(PLAIN, planted(route, "overshoot")).verdict.findings
    assert finding.kind is Kind.VALUES


def test_a_killed_executor_is_no_fault_of_tff(federated, planted):
    assert federated.check(PLAIN, planted("tff", "executor_killed")).verdict.status is Status.PASS
    assert Path(os.environ["NOTE"]).exists()


@pytest.mark.parametrize(
    ("witness", "route", "words"),
    [
        ("founding_federated_autoencoder", "tff", "InaccessibleTensorError"),
        ("tff_kernel_penalty", "tff_functional", "without all penalties"),
    ],
)
def test_the_founding_faults_show_and_get_a_verified_script(federated, witness, route, words):
    result = federated.check(load_case(CASES / "witnesses" / f"{witness}.py"), ROUTES[route])
    [finding] = result.verdict.findings
    assert words in finding.detail
    explainer = Explainer(federated, Policy())
    found = explainer[explainer.explained(result, ROUTES[route]).causes[0]]
    assert found.blame.package == "tensorflow-federated"
    assert found.reproduction is Reproduction.VERIFIED, (found.remarks, found.output)
    assert "kconform" not in found.script
