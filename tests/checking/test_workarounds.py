"""Each piece of advice in a bundled issue is followed here, and holds on the issue's routes."""

import pytest

from kconform.checking.known.files import load_known_issues
from kconform.core.finding import Kind
from kconform.core.reason import Why
from kconform.core.result import Status
from kconform.routes import ROUTES

pytestmark = pytest.mark.xdist_group("planted")

ADVISED = {issue.id: issue for issue in load_known_issues() if issue.workaround}
PLAIN = """
def build():
    x = keras.Input((3,), name="input_a")
    return keras.Model(x, {"score": layers.Dense(2, name="Head_1")(x)})
"""
STATE_IN_AND_OUT = """
def build():
    x = keras.Input(batch_shape=(2, 3, 2), name="x")
    state = keras.Input(batch_shape=(2, 2), name="h")
    y, after = layers.GRU(2, return_state=True, unroll=True)(x, initial_state=[state])
    return keras.Model([x, state], {"y": y * 2, "next_h": after})
"""
#: For each issue, a model that follows its advice.
FOLLOWED = {
    **dict.fromkeys(["export-numbers-outputs", "function-outputs-are-identity"], PLAIN),
    **dict.fromkeys(["onnx-keras-subclass-identity", "layer-name-is-no-scope"], PLAIN),
    **dict.fromkeys(["function-input-becomes-placeholder", "signature-invalid-input-name"], PLAIN),
    **dict.fromkeys(
        ["onnx-stateful-rnn-forgets", "openvino-stateful-rnn-forgets"], STATE_IN_AND_OUT
    ),
    "freeze-stateful-rnn": STATE_IN_AND_OUT,
}
#: The judge takes outputs by name, as these advise.
BY_NAME = ["litert-output-details-order", "openvino-order-past-ten"]
APART = ["coreml-outputs-are-identity", "onnx-loop-on-keras-input"]


def test_no_advice_goes_untried():
    assert set(ADVISED) == {*FOLLOWED, *BY_NAME, *APART}


@pytest.mark.parametrize("name", FOLLOWED)
def test_a_model_that_follows_the_advice_is_free_of_the_issue(real_checker, make_case, name):
    issue, case = ADVISED[name], make_case(FOLLOWED[name])
    routes = [ROUTES[each] for each in issue.routes if ROUTES[each].quick]
    verdicts = [real_checker.check(case, route).verdict for route in routes]
    # JAX and torch are extras.
    verdicts = [verdict for verdict in verdicts if verdict.why is not Why.NOT_INSTALLED]
    assert verdicts
    for verdict in verdicts:
        assert verdict.aspects[Kind.VALUES] is Status.PASS
        assert not verdict.new
        assert name not in [finding.known for finding in verdict.findings]


@pytest.mark.parametrize("name", BY_NAME)
def test_outputs_that_are_taken_by_name_are_right(real_checker, name):
    issue = ADVISED[name]
    verdict = real_checker.check(issue.witness, ROUTES[issue.routes[0]]).verdict
    assert verdict.aspects[Kind.VALUES] is Status.PASS


def test_core_ml_outputs_can_be_renamed(real_checker, make_case, planted):
    verdict = real_checker.check(make_case(PLAIN), planted("coreml", "features_renamed")).verdict
    assert verdict.status is Status.PASS


def test_a_loop_inside_a_layer_converts(real_checker, make_case):
    case = make_case("""
    KERAS = 2

    class Repeat(tf.keras.layers.Layer):
        def call(self, x):
            return tf.while_loop(lambda i, h: i < 3, lambda i, h: (i + 1, tf.tanh(h)), (0, x))[1]

    def build():
        x = tf.keras.Input((3,), name="x")
        return tf.keras.Model(x, {"y": Repeat()(x)})
    """)
    assert real_checker.check(case, ROUTES["onnx"]).verdict.status is Status.PASS
