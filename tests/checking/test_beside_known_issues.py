"""A known issue excuses itself and nothing else."""

import pytest
from hypothesis import strategies as st

from drawn_graphs import smallest
from kconform.checking.diagnosis.diagnose import diagnose
from kconform.core.case import load_case
from kconform.core.finding import After, Kind
from kconform.core.paths import CASES
from kconform.core.route import Check
from kconform.generation.constructs import plain
from kconform.generation.graph import Form, Graph
from kconform.generation.graph.assembly import keyed
from kconform.generation.graph.builder import Builder
from kconform.generation.graph_case import as_case
from kconform.routes import ROUTES

pytestmark = pytest.mark.xdist_group("planted")

GELU = """
def build():
    x = keras.Input((3,), name="x")
    y = layers.Dense(2)(layers.Activation("gelu")(layers.Dense(3)(x)))
    return keras.Model(x, {"y": y})
"""
FLOOR_DIVIDE = """
def build():
    a, b = (keras.Input((2,), dtype="int32", name=name) for name in "ab")
    y = ops.cast(ops.floor_divide(a, b), "float32") * 0.3
    return keras.Model([a, b], {"y": y})

def inputs():
    return {"a": np.array([[-7, 7]]), "b": np.array([[2, 2]])}
"""


def kinds(findings):
    return {finding.kind for finding in findings}


@pytest.mark.parametrize(
    ("source", "issue"), [(GELU, "onnx-exact-gelu"), (FLOOR_DIVIDE, "onnx-floor-divide-truncates")]
)
def test_a_fault_beside_a_known_operator_is_new(real_checker, make_case, planted, source, issue):
    case = make_case(source)
    alone = real_checker.check(case, ROUTES["onnx"]).verdict
    assert [finding.known for finding in alone.findings] == [issue]
    both = real_checker.check(case, planted("onnx", "tenth_of_a_percent")).verdict
    assert any(f.kind is Kind.VALUES and f.after is After.REMEDY for f in both.new)
    # Wrong values that outlast their remedy are not explained. A refusal that is gone is.
    assert kinds(set(both.findings) - set(both.new)) <= {Kind.ERROR}


def test_lost_names_excuse_no_wrong_value(real_checker, planted):
    case = load_case(CASES / "named_list_outputs.py")
    verdict = real_checker.check(case, planted("litert", "dropped_bias")).verdict
    assert kinds(verdict.new) == {Kind.VALUES}
    assert kinds(verdict.findings) == {Kind.VALUES, Kind.NAMES, Kind.ORDER}


def test_lost_names_excuse_no_other_wrong_name(real_checker, planted):
    case = load_case(CASES / "named_list_outputs.py")
    verdict = real_checker.check(case, planted("litert", "renamed")).verdict
    assert kinds(verdict.new) == {Kind.NAMES}


def gelu_between_dense_layers(form):
    @st.composite
    def graphs(draw):
        b = Builder(draw)
        plain.dense.extend(b)
        b.layer("Activation", b.tensors[-1:], b.tensors[-1:], {"activation": "gelu"})
        plain.dense.extend(b)
        return Graph("mixed", tuple(b.inputs), tuple(b.nodes), keyed(b.sinks()), form)

    return as_case(smallest(graphs(), lambda graph: graph.inputs[0].tensor.dims[0].dynamic))


@pytest.mark.parametrize("form", [Form.FUNCTIONAL, Form.NESTED, Form.SUBCLASSED])
def test_generated_models_are_remedied_in_every_form(real_checker, planted, form):
    case = gelu_between_dense_layers(form)
    alone = real_checker.check(case, ROUTES["onnx"]).verdict
    assert [finding.known for finding in alone.findings] == ["onnx-exact-gelu"]
    both = real_checker.check(case, planted("onnx", "five_percent")).verdict
    assert kinds(both.new) == {Kind.VALUES}


STATE_BESIDE_STRINGS = """
def build():
    words = keras.Input(batch_shape=(2,), dtype="string", name="words")
    x = keras.Input(batch_shape=(1, 2, 2), name="x")
    ids = layers.StringLookup(vocabulary=["cat", "sat"])(words)
    return keras.Model([words, x], {"ids": ids, "y": layers.SimpleRNN(2, stateful=True)(x)})

def inputs():
    return {"words": np.array(["sat", "cat"], object), "x": np.full((1, 2, 2), 0.1, "float32")}
"""


def test_what_is_left_after_a_cut_gets_the_same_strings(real_checker, make_case):
    verdict = real_checker.check(make_case(STATE_BESIDE_STRINGS), ROUTES["onnx_keras"]).verdict
    assert [f.known for f in verdict.findings if f.kind is Kind.VALUES] == [
        "onnx-stateful-rnn-forgets"
    ]


TRANSPOSED = """
def build():
    x = keras.Input((2, 3, 4), name="x")
    y = layers.Conv2DTranspose(2, 3, 2, "same")(ops.tanh(layers.{}(x)))
    return keras.Model(x, {{"y": y}})
"""


def test_a_cause_is_found_through_the_layers_between(real_checker, make_case, planted):
    dense, convolved = (make_case(TRANSPOSED.format(each)) for each in ("Dense(7)", "Conv2D(7, 1)"))
    verdict = real_checker.check(dense, ROUTES["onnx"]).verdict
    assert [finding.known for finding in verdict.findings] == ["onnx-dense-before-transposed-conv"]
    check = Check(convolved, planted("onnx", "tenth_of_a_percent"), "cpu")
    found = diagnose(check, real_checker.issues_on(check.route, "cpu", 3), real_checker.pool)
    assert found.unexplained and not any(attempt.issue.remedy for attempt in found.attempts)


STATEFUL = """
def build():
    x = keras.Input(batch_shape=(1, 2, 2), dtype="{0}", name="x")
    return keras.Model(x, {{"y": layers.SimpleRNN(2, stateful=True, dtype="{0}")(x)}})
"""


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_state_that_cannot_be_frozen_is_known_in_half_and_double(real_checker, make_case, dtype):
    verdict = real_checker.check(make_case(STATEFUL.format(dtype)), ROUTES["frozen"]).verdict
    assert [finding.known for finding in verdict.findings] == ["freeze-stateful-rnn"]


TWO_ROWS = """
import tensorflow as tf

class Pick(layers.Layer):
    def call(self, x, at):
        return tf.gather(x, at, axis=1, batch_dims=1)

def build():
    x = keras.Input(batch_shape=(2, 3, 4), name="x")
    at = keras.Input(batch_shape=(2, 2), dtype="int32", name="at")
    return keras.Model([x, at], {"y": Pick()(x, at)})

def inputs():
    return {"x": np.arange(24.0).reshape(2, 3, 4), "at": np.array([[2, 1], [0, 2]])}
"""


def test_the_fault_of_a_gather_from_one_row_excuses_none_in_two(real_checker, make_case, planted):
    case = make_case(TWO_ROWS)
    assert not real_checker.check(case, ROUTES["openvino"]).verdict.findings
    verdict = real_checker.check(case, planted("openvino", "wrong_unless_remedied")).verdict
    assert kinds(verdict.new) == {Kind.VALUES}


AUGMENTED = """
def build():
    x = keras.Input((1, 2, 1), name="x")
    y = layers.RandomBrightness((0.5, 0.5), value_range=(0, 1), seed=0)(x)
    return keras.Model(x, {"y": ops.softplus(y + 200)})
"""


def test_a_remedy_keeps_augmentation_off_where_the_route_has_it_off(real_checker, make_case):
    verdict = real_checker.check(make_case(AUGMENTED), ROUTES["litert_export"], "cpu").verdict
    assert not verdict.new and not verdict.behind
    assert verdict.remedied.aspects[Kind.VALUES] == "pass"


DOUBLES_IN_A_LOOP = """
def build():
    x = keras.Input((3, 2), dtype="float64", name="x")
    cells = layers.SimpleRNN(2, return_sequences=True, dtype="float64")
    return keras.Model(x, {"y": cells(x)})
"""


@pytest.mark.parametrize(
    ("route", "dtype", "call", "known"),
    [
        ("coreml", "float64", "ops.reciprocal(x * x + 1)", "coreml-reciprocal-epsilon"),
        ("onnx", "float16", "ops.hypot(x, x + 1)", "onnx-where-keeps-nan"),
    ],
)
def test_a_prediction_holds_in_other_floats(real_checker, make_case, route, dtype, call, known):
    case = make_case(f"""
        def build():
            x = keras.Input((4,), dtype="{dtype}", name="x")
            return keras.Model(x, {{"y": {call}}})
    """)
    verdict = real_checker.check(case, ROUTES[route]).verdict
    assert not verdict.new and known in {f.known for f in (*verdict.findings, *verdict.behind)}


def test_doubles_computed_as_floats_are_proved_inside_a_loop_too(real_checker, make_case):
    checked = real_checker.check(make_case(DOUBLES_IN_A_LOOP), ROUTES["openvino"])
    assert [each.known for each in checked.verdict.findings] == ["openvino-float64-in-float32"]


DOUBLES_BESIDE_A_SLICE = """
def build():
    x = keras.Input(batch_shape=(1, 3, 3, 2), dtype="float64", name="x")
    return keras.Model(x, {"sliced": x[:, 1, None, 1:], "doubles": ops.tanh(x)})
"""


@pytest.mark.parametrize(
    ("without", "new"), [(None, []), ("openvino-new-axis-with-integer", ["sliced"])]
)
def test_a_prediction_for_the_whole_model_proves_only_the_outputs_that_it_gets_right(
    real_checker, make_case, without, new
):
    check = Check(make_case(DOUBLES_BESIDE_A_SLICE), ROUTES["openvino"], "cpu")
    issues = [each for each in real_checker.issues_on(check.route, "cpu", 3) if each.id != without]
    verdict = diagnose(check, issues, real_checker.pool).verdict
    assert [finding.output for finding in verdict.findings] == ["doubles", "sliced"]
    assert [finding.output for finding in verdict.new] == new


STEPS_BEHIND_A_TABLE = """
def build():
    x = keras.Input(batch_shape=(2, None), dtype="string", name="x")
    words = layers.Embedding(3, 2)(layers.StringLookup(vocabulary=["cat", "mat"])(x))
    return keras.Model(x, {"y": layers.TimeDistributed(layers.Dense(2))(words)})

def inputs():
    return {"x": np.array([["cat", "mat", "cat"], ["mat", "on", "cat"]], object)}
"""


def test_a_layer_that_keras_traces_wrongly_is_remedied_behind_a_cut(real_checker, make_case):
    verdict = real_checker.check(make_case(STEPS_BEHIND_A_TABLE), ROUTES["openvino"]).verdict
    assert [each.known for each in verdict.findings] == ["openvino-string-table"]
    assert {each.known for each in verdict.behind} == {"time-distributed-steps-by-batch"}


@pytest.mark.parametrize(
    ("result", "dtype", "issue"),
    [
        ("x * x", "int64", "openvino-int64-in-32-bits"),
        ("ops.sum(x, 1)", "int32", "openvino-int32-reduction-in-floats"),
    ],
)
def test_small_integers_with_a_large_result_meet_the_same_issue(
    real_checker, make_case, result, dtype, issue
):
    case = make_case(f"""
        def build():
            x = keras.Input(batch_shape=(1, 3), dtype="{dtype}", name="x")
            return keras.Model(x, {{"y": {result}}})

        def inputs():
            return {{"x": [[2**24 - 1] * 3]}}
    """)
    [finding] = real_checker.check(case, ROUTES["openvino"]).verdict.findings
    assert finding.known == issue


def test_known_wrong_values_explain_a_shape_that_depends_on_them(real_checker, make_case):
    case = make_case("""
        def build():
            x = keras.Input(batch_shape=(3,), dtype="int32", name="x")
            distinct = layers.Lambda(lambda x: tf.unique(x // 2)[0], lambda shape: (None,))
            return keras.Model(x, {"y": distinct(x)})

        def inputs():
            return {"x": [-1, 1, 2]}
    """)
    [finding] = real_checker.check(case, ROUTES["onnx"]).verdict.findings
    assert (finding.kind, finding.known) == (Kind.SHAPE, "onnx-floor-divide-truncates")
