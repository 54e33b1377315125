"""Known issues are found in the trace, traced back to their layers, and proved by remedies."""

from dataclasses import replace
from pathlib import Path

import pytest

from kconform.checking.checker import Checker
from kconform.checking.diagnosis.variations import remedied
from kconform.checking.known.files import load_known_issues, read_file
from kconform.core.case import load_case
from kconform.core.finding import After, Kind
from kconform.core.paths import CASES, ROOT
from kconform.core.reason import Why
from kconform.core.result import Status
from kconform.core.route import Check
from kconform.routes import ROUTES

pytestmark = pytest.mark.xdist_group("planted")

MINE = """
format = 1
[[issue]]
id = "mine"
summary = "Division is wrong."
routes = ["onnx"]
versions = {{ tf2onnx = ">=1" }}
kind = "values"
stage = "compare"
witness = "{witness}"
{slip}
"""
MODELS = ROOT / "tests" / "cases" / "models"
ISSUES = {issue.id: issue for issue in load_known_issues()}
LOST_NAMES = ISSUES["function-outputs-are-identity"]


def blockers(verdict):
    found = (*verdict.findings, *verdict.behind)
    return [f.known for f in found if f.kind not in (Kind.NAMES, Kind.ORDER, Kind.DTYPE)]


def values_pass(verdict):
    return (verdict.remedied or verdict).aspects.get(Kind.VALUES) is Status.PASS


@pytest.mark.parametrize(
    ("model", "route", "remedies"),
    [
        ("classifier", "litert", ["inference_mode", "argmax_without_bitcast"]),
        ("classifier", "openvino", ["argmax_without_bitcast", "inference_mode"]),
        ("forecaster", "litert", ["no_tensor_lists"]),
        ("forecaster", "coreml", ["no_seed_updates", "plain_loop_test"]),
        ("sparse_autoencoder", "onnx", ["drop_unused_ops"]),
        ("tabular", "onnx", ["count_by_comparison", "embedded_constants"]),
        ("text_encoder", "coreml", ["erfc_by_erf"]),
    ],
)
def test_an_ordinary_model_is_right_with_its_remedies(real_checker, model, route, remedies):
    result = real_checker.check(load_case(MODELS / f"{model}.py"), ROUTES[route])
    line = result.to_json()
    assert not result.verdict.new
    assert line["status"] == "fail"
    assert line["aspects"].get("values") != "pass"
    assert sorted(line["remedied"]["remedies"]) == sorted(remedies)
    assert line["remedied"]["aspects"]["values"] == "pass"
    assert sorted(ISSUES[each].remedy for each in blockers(result.verdict)) == sorted(remedies)


MASKED = """
def build():
    tokens = keras.Input((None,), dtype="int32", name="tokens")
    x = layers.Embedding(9, 4, mask_zero=True)(tokens)
    x = layers.Bidirectional(layers.LSTM(3, return_sequences=True))(x)
    return keras.Model(tokens, {"tags": layers.Dense(2)(x), "all": layers.GRU(2)(x)})

def inputs():
    return {"tokens": np.array([[3, 1, 8, 0, 0], [2, 0, 5, 6, 7]], "int32")}
"""


@pytest.mark.parametrize("route", ["litert", "coreml"])
def test_masked_rnns_of_any_length_stay_loops(real_checker, make_case, route):
    verdict = real_checker.check(make_case(MASKED), ROUTES[route]).verdict
    assert not verdict.new
    assert values_pass(verdict)
    assert verdict.remedied.aspects.get(Kind.STRUCTURE) is not Status.FAIL


def test_a_fault_is_known_on_an_axis_of_any_length_too(real_checker, make_case):
    case = make_case("""
        def build():
            x = keras.Input((None, 3), name="x")
            return keras.Model(x, {"y": ops.pad(x, ((0, 0), (1, 1), (0, 2)), "symmetric")})
    """)
    verdict = real_checker.check(case, ROUTES["coreml"]).verdict
    assert blockers(verdict) == ["coreml-symmetric-padding-reflects"] and values_pass(verdict)


def test_nested_outputs_are_judged_once_they_are_flat(real_checker):
    verdict = real_checker.check(
        ISSUES["export-nested-outputs"].witness, ROUTES["saved_model"]
    ).verdict
    assert verdict.remedied.remedies == ("flat_outputs",)
    assert values_pass(verdict)


SUBCLASSED = """
class Repeat(layers.Layer):
    def call(self, x):
        return ops.while_loop(lambda i, h: i < 3, lambda i, h: (i + 1, {op}), (0, x))[1]

class Net(keras.Model):
    def __init__(self):
        super().__init__()
        self.first, self.repeat = layers.Dense(3), Repeat(name="thrice")
        self.last = layers.Dense(2, bias_initializer="ones")

    def call(self, x):
        return {{"y": self.last(self.repeat(self.first(x)))}}

def build():
    return Net()

def inputs():
    return {{"x": np.linspace(-1, 1, 8, dtype="float32").reshape(2, 4)}}
"""


def test_an_op_in_a_loop_of_a_subclassed_model_leads_back_to_its_layer(real_checker, make_case):
    case = make_case(SUBCLASSED.format(op="tf.math.erfc(h)"))
    verdict = real_checker.check(case, ROUTES["onnx"]).verdict
    assert [(f.known, f.layers) for f in verdict.findings] == [
        ("onnx-exact-gelu", ("thrice (Repeat)",))
    ]
    assert values_pass(verdict)


def test_an_op_without_a_remedy_is_cut_out_and_the_rest_is_judged(real_checker, make_case, planted):
    case = make_case(SUBCLASSED.format(op="tf.math.erf(h)"))
    alone = real_checker.check(case, ROUTES["litert"]).verdict
    assert (blockers(alone), alone.remedied) == (["litert-erf"], None)
    both = real_checker.check(case, planted("litert", "five_percent")).verdict
    assert any(f.kind is Kind.VALUES and f.after is After.CUT for f in both.new)


def test_another_spelling_of_a_known_fault_is_known(real_checker, make_case):
    case = make_case("""
    def build():
        a, b = (keras.Input(batch_shape=(1, 2, 1), name=name) for name in "ab")
        return keras.Model([a, b], {"y": layers.Add(name="sum")([a, b])})
    """)
    for route in ("litert", "onnx"):
        verdict = real_checker.check(case, ROUTES[route]).verdict
        assert not verdict.new
        assert verdict.findings[0].layers == ("sum (layers.Add)",)
        assert verdict.remedied.remedies == ("channels_last",)


ONE_OP = """
def build():
    x = keras.Input({shape}, dtype="{dtype}", name="x")
    return keras.Model(x, {{"y": {call}}})

def inputs():
    return {{"x": np.resize(np.array([-7, 7, -1, 2, 5], "{dtype}"), (2, *{shape}))}}
"""


@pytest.mark.parametrize(
    ("issue", "fault", "dtype", "shape", "call"),
    [
        ("onnx-floor-divide-truncates", "division_rounds_up", "int32", (5,), "x // 2"),
        ("onnx-one-hot-negative-class", "one_hot_of_magnitude", "int32", (5,), "ops.one_hot(x, 8)"),
        (
            "coreml-reciprocal-epsilon",
            "reciprocal_does_nothing",
            "float32",
            (5,),
            "ops.reciprocal(x * 0.01)",
        ),
        (
            "coreml-nearest-shrinks-bilinearly",
            "nearest_takes_the_corner",
            "float32",
            (4, 4, 1),
            "layers.Resizing(2, 2, 'nearest')(x)",
        ),
    ],
)
def test_other_wrong_values_than_predicted_are_new(
    real_checker, make_case, planted, issue, fault, dtype, shape, call
):
    route = ISSUES[issue].routes[0]
    own = make_case(ONE_OP.format(dtype=dtype, shape=shape, call=call))
    assert blockers(real_checker.check(own, ROUTES[route]).verdict) == [issue]
    for case, why in ((own, "predicts"), (ISSUES[issue].witness, "records")):
        verdict = real_checker.check(case, planted(route, fault)).verdict
        assert [finding.kind for finding in verdict.new] == [Kind.VALUES]
        assert f"these are not the wrong values that {issue} {why}" in verdict.notes


def test_a_nearest_resize_that_grows_has_no_excuse(real_checker, make_case, planted):
    call = "layers.Resizing(8, 8, 'nearest')(x)"
    case = make_case(ONE_OP.format(dtype="float32", shape=(4, 4, 1), call=call))
    verdict = real_checker.check(case, planted("coreml", "nearest_is_bilinear")).verdict
    assert [finding.kind for finding in verdict.new] == [Kind.VALUES]


@pytest.mark.parametrize("name", ["onnx-reverse-scan-order", "openvino-log-softmax-inner-axis"])
def test_a_witness_is_held_to_its_recorded_values(real_checker, planted, name):
    issue = ISSUES[name]
    verdict = real_checker.check(issue.witness, planted(issue.routes[0], "five_percent")).verdict
    assert f"these are not the wrong values that {name} records" in verdict.notes
    assert verdict.new


GELU_BETWEEN_LAYERS = """
def build():
    x = keras.Input((3,), name="x")
    return keras.Model(x, {"y": layers.Dense(2)(layers.Dense(3, "gelu")(layers.Dense(3)(x)))})
"""


def checker_with(real_checker, issues):
    checker = Checker(real_checker.stack, issues, real_checker.conditions)
    checker.pool = real_checker.pool
    return checker


def test_an_entry_about_keras_operators_still_matches(real_checker, make_case, tmp_path, planted):
    (tmp_path / "known.toml").write_text(f"""
        format = 1
        [[issue]]
        id = "mine"
        summary = "No exact GELU."
        routes = ["onnx"]
        versions = {{ tf2onnx = ">=1" }}
        kind = "error"
        stage = "load"
        op = ["layers.Activation", "layers.Dense"]
        when = {{ activation = "gelu" }}
        detail = "No Op registered for Erfc"
        witness = "{CASES / "gelu_exact.py"}"
    """)
    case = make_case(GELU_BETWEEN_LAYERS)
    checker = checker_with(real_checker, [*read_file(tmp_path / "known.toml"), LOST_NAMES])
    assert blockers(checker.check(case, ROUTES["onnx"]).verdict) == ["mine"]
    assert None in blockers(checker.check(case, planted("onnx", "five_percent")).verdict)


def test_a_remedy_that_does_not_fit_says_so(real_checker):
    issue = replace(ISSUES["onnx-exact-gelu"], remedy="sigmoid_by_exp")
    case = remedied(issue.witness, issue, ROUTES["onnx"])
    assert (
        real_checker.pool.run(Check(case, ROUTES["onnx"], "cpu")).verdict.why is Why.CANNOT_CHANGE
    )
    assert real_checker.pool.locate(case, issue.trace).failure.code is Why.CANNOT_CHANGE


def test_check_lists_every_blocker_at_once(command):
    code, output, _ = command("check", MODELS / "convnext_block.py", "--route=onnx", "--no-repro")
    assert code == 1
    assert "known issue onnx-grouped-convolution" in output
    assert "known issue onnx-exact-gelu" in output
    assert "block (Block)" in output
    assert "with inline_calls, erfc_by_erf, values pass" in output


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        ('trace = "FloorDiv"\nwhen = { dtpye = "int32" }', '`when.dtpye = "int32"`'),
        ('trace = "FloorDiv"\nwhen = { rank = "2" }', "its FloorDiv has `rank = 2`"),
        ('trace = "floordiv"', "the nearest is FloorDiv"),
    ],
)
def test_check_names_the_slip_of_an_entry_whose_witness_it_is_given(
    command, monkeypatch, slip, words
):
    witness = CASES / "int_floordiv_negative.py"
    Path("mine.toml").write_text(MINE.format(slip=slip, witness=witness))
    monkeypatch.setattr("kconform.checking.known.files._own_files", list)
    out = command("check", witness, "--route=onnx", "--known=mine.toml", "--no-repro")[1]
    assert "mine does not match its own witness" in out and words in out


def test_the_suite_fails_on_a_slip_though_another_entry_explains_the_witness(run_suite, tmp_path):
    slip = 'op = "ops.floor_divide"\nwhen = { dtpye = "int32" }'
    known = tmp_path / "mine.toml"
    known.write_text(MINE.format(slip=slip, witness=CASES / "int_floordiv_negative.py"))
    run = run_suite("suites/test_pinned.py", "-k", "mine-onnx", "--route=onnx", f"--known={known}")
    assert run.code == 1 and '`when.dtpye = "int32"`' in run.output


SEQUENTIAL = """
def build():
    return keras.Sequential([keras.Input((3,), name="x"), layers.Dense(2, activation="{}")])
"""


@pytest.mark.parametrize(("activation", "helps"), [("tanh", True), ("gelu", False)])
def test_check_names_another_route_only_if_it_works(command, write_case, activation, helps):
    path = write_case(SEQUENTIAL.format(activation))
    _, output, _ = command("check", path, "--route=onnx_keras", "--no-repro")
    assert "known issue onnx-keras-sequential" in output
    assert ("the onnx route does not have it" in output) == helps


STATE_BESIDE_A_TABLE = """
def build():
    words = keras.Input(batch_shape=(2,), dtype="string", name="words")
    x = keras.Input(batch_shape=(2, 3, 2), name="x")
    ids = layers.StringLookup(vocabulary=["a", "b"])(words)
    h = layers.SimpleRNN(2, stateful=True)(x)
    return keras.Model([words, x], {"h": h, "rows": layers.Embedding(3, 2)(ids)})

def inputs():
    return {"words": np.array(["a", "c"], object), "x": np.ones((2, 3, 2), "float32")}
"""


def test_a_model_whose_table_is_cut_out_still_starts_from_its_first_state(real_checker, make_case):
    verdict = real_checker.check(make_case(STATE_BESIDE_A_TABLE), ROUTES["xla"]).verdict
    assert [finding.known for finding in verdict.findings] == ["xla-strings"]


EMPTY_FOR_ONE_ROW = """
def build():
    x = keras.Input((None, None, None, None), name="x")
    rest = layers.Lambda(lambda x: x[1 : ops.shape(x)[0] + 1], output_shape=(None,) * 4)
    return keras.Model(x, {"y": rest(x)})

def inputs():
    return {"x": np.random.default_rng(0).uniform(-2, 2, (2, 3, 3, 3, 3)).astype("float32")}
"""


def test_a_fact_that_only_the_last_of_many_sizes_shows_is_seen(real_checker, make_case):
    verdict = real_checker.check(make_case(EMPTY_FOR_ONE_ROW), ROUTES["kconform_litert"]).verdict
    assert [finding.known for finding in verdict.findings] == ["litert-empty-output"]
