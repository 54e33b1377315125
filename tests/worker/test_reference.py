"""What Keras' side of a check promises, and when a pass would mean nothing."""

import pytest

from kconform.core.errors import InputError
from kconform.core.finding import Kind
from kconform.core.paths import CASES
from kconform.core.result import Status
from kconform.routes import ROUTES


@pytest.fixture
def check(real_checker, make_case):
    return lambda source, route="concrete": (
        real_checker.check(make_case(source), ROUTES[route]).verdict
    )


def functional(body, tail=""):
    head = 'def build():\n    x = keras.Input((3,), name="x")\n'
    return f"{head}    return keras.Model(x, {body})\n{tail}"


def test_a_model_that_ignores_its_input_is_inconclusive(check):
    verdict = check(functional('layers.Dense(2, "softmax", kernel_initializer="zeros")(x)'))
    assert verdict.status is Status.INCONCLUSIVE
    assert "ignore its inputs" in verdict.reason.text


def test_without_a_reference_names_are_still_judged(check):
    tail = "def inputs():\n    return {'x': np.array([[1, 2, 99]])}"
    verdict = check(functional('layers.Embedding(4, 2, name="y")(x)', tail))
    assert verdict.aspects[Kind.VALUES] is Status.INCONCLUSIVE
    assert verdict.reason.text.startswith("no reference")
    assert verdict.aspects[Kind.NAMES] is Status.FAIL


@pytest.mark.parametrize(
    ("outputs", "promised"),
    [
        ("layers.Dense(2)(x)", False),
        ("[layers.Dense(2)(x), layers.LeakyReLU()(x), x * 2, ops.sin(x)]", False),
        ("keras.Sequential([layers.Dense(2)])(x)", False),
        ('layers.Dense(2, name="dense_head")(x)', True),
        ('layers.Dense(2, name="output")(x)', True),
    ],
)
def test_only_an_authors_names_are_promised(check, outputs, promised):
    assert (check(functional(outputs)).aspects[Kind.NAMES] is Status.FAIL) == promised


def test_a_key_keeps_its_name_when_another_outputs_layer_has_it_too(check):
    outputs = '{"box": layers.Dense(2)(x), "rest": [layers.Dense(1, name="box")(x), x * 2]}'
    verdict = check(functional(outputs))
    assert verdict.outputs[0] == "box"
    assert verdict.status is Status.PASS


def test_a_refused_scope_name_is_refused_on_every_route(check):
    source = (CASES / "witnesses" / "layer_name_with_underscore.py").read_text(encoding="utf-8")
    for route in ("xla", "concrete"):
        assert "not a valid root scope name" in check(source, route).findings[0].detail


def test_state_is_reset_between_runs(check):
    source = """
        def build():
            x = keras.Input((3, 2), batch_size=1, name="x")
            return keras.Model(x, {"y": layers.GRU(2, stateful=True)(x)})
    """
    for route in ("concrete", "concrete", "keras_file", "saved_model"):
        assert check(source, route).status is Status.PASS


def test_cases_may_give_their_own_classes_one_name(check):
    template = """
        @keras.saving.register_keras_serializable()
        class Scale(layers.Layer):
            def call(self, x):
                return x * {}
        def build():
            x = keras.Input((3,), name="x")
            return keras.Model(x, Scale()(x))
    """
    for factor in (2, 3, 2):
        assert check(template.format(factor), "keras_file").status is Status.PASS


def test_convert_only_never_runs_the_model(check):
    source = """
        CONVERT_ONLY = True
        class Forever(layers.Layer):
            def call(self, x):
                return tf.while_loop(lambda h: tf.reduce_max(h) < 2, lambda h: [tf.sin(h)], [x])[0]
        def build():
            x = keras.Input((3,), name="x")
            return keras.Model(x, {"y": Forever()(x)})
    """
    verdict = check(source, "onnx")
    assert verdict.status is Status.PASS
    assert Kind.VALUES not in verdict.aspects


def returning(value):
    return functional("x * 2", f"def inputs():\n    return {value}")


def test_inputs_are_cast_to_the_models_dtype(check):
    assert check(returning("{'x': [[1, 2, 3]]}"), "onnx").status is Status.PASS


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def build():\n    return 1 / 0", r"line 6: build\(\) raised ZeroDivisionError"),
        ("def build():\n    raise SystemExit(0)", "raised SystemExit"),
        ("def build():\n    pass", "returned NoneType, not a Keras model"),
        ("import absent\ndef build():\n    pass", "No module named 'absent'"),
        ("import tf_keras\ndef build():\n    return tf_keras.Sequential()", "set KERAS = 2"),
        (returning("np.ones((1, 3))"), "must return a dict"),
        (returning("{'z': np.ones((1, 3))}"), r"gives \['z'\], but the model takes \['x'\]"),
        (returning("{'x': np.ones((1, 4))}"), r"shape \(1, 4\), but the model takes \(None, 3\)"),
        (returning("{'x': [['a', 'b', 'c']]}"), "do not fit the model's float32"),
        ("class M(keras.Model):\n    pass\ndef build():\n    return M()", r"define inputs\(\)"),
    ],
)
def test_a_bad_case_is_bad_input(check, source, message):
    with pytest.raises(InputError, match=message):
        check(source)
