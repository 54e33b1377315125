"""Wrong conversions that are easy to pass, and sound ones that are easy to fail."""

from pathlib import Path

import numpy as np
import pytest

from kconform.core.reason import Why
from made_reports import read_lines

pytestmark = pytest.mark.xdist_group("verdicts")
CASES = Path(__file__).parents[1] / "cases"


@pytest.fixture
def check(command, tmp_path):
    """Gives `pass` if values were judged and nothing found, else the kinds or the reason."""

    def check(model, *args):
        model = CASES / model if isinstance(model, str) else model
        code, out, err = command("check", model, *args, "--no-repro")
        assert "kconform:" not in err or "nothing could be judged" in err, err
        results = read_lines(tmp_path / "reports" / "latest")
        if code == 0:
            assert results[-1]["aspects"]["values"] == "pass", out
            return "pass"
        kinds = {finding["kind"] for result in results for finding in result["findings"]}
        return " ".join(sorted(kinds)) if code == 1 else results[-1]["reason"]

    return check


@pytest.fixture
def converted(real_checker, tmp_path):
    def converted(model, function, suffix, **options):
        source = CASES / model if isinstance(model, str) else model
        target = tmp_path / f"{source.stem}.{function}{suffix}"
        paths = {"source": str(source), "function": function, "target": str(target)}
        real_checker.pool.ask("artifacts:write", paths | options)
        return f"--{'inputs' if suffix == '.npz' else 'against'}={target}"

    return converted


@pytest.mark.parametrize(
    ("model", "route", "verdict"),
    [
        ("stateful_stream.py", "onnx", "values"),
        ("stateful_stream.py", "openvino", "values"),
        ("stateful_stream.py", "saved_model", "pass"),
        ("stateful_stream.py", "concrete", "pass"),
        ("stateful_stream.py:stateless", "onnx", "pass"),
        ("stateful_stream.py:stateless", "openvino", "pass"),
        ("two_heads.py", "litert", "order"),
        ("two_heads.py", "onnx", "pass"),
        ("two_heads.py:named", "litert", "pass"),
        ("one_length_only.py", "onnx", "values"),
        ("one_length_only.py:sound", "onnx", "pass"),
        ("string_echo.py", "onnx", "pass"),
        ("string_echo.py", "saved_model", "pass"),
        ("string_echo.py", "litert", "pass"),
    ],
)
def test_a_route(check, model, route, verdict):
    assert check(model, f"--route={route}") == verdict


def test_a_file_with_two_signatures_is_judged_by_its_list_too(check, converted):
    assert check("two_heads.py", converted("two_heads.py", "build", ".tflite")) == "order"


@pytest.mark.parametrize(
    ("model", "suffix"),
    [
        ("saturated_softmax.py", ".onnx"),
        ("lookup_vocab.py", ""),
        ("repeated_row.py", ".onnx"),
        ("string_labels.py", ""),
    ],
)
def test_a_spoiled_artifact_fails_and_its_sound_twin_passes(check, converted, model, suffix):
    sound, spoiled = (converted(model, function, suffix) for function in ("build", "spoiled"))
    assert (check(model, sound), check(model, spoiled)) == ("pass", "values")
    if "def samples" in (CASES / model).read_text():
        samples = converted(model, "samples", ".npz")
        assert (check(model, sound, samples), check(model, spoiled, samples)) == ("pass", "values")


#: Each has `build(k)`, which is sound for 0 and spoiled for 1.
SPOILED = {
    "a sigmoid that is saturated at zero": """
        x = keras.Input((8,), batch_size=1, name="x")
        model = keras.Model(x, {"y": layers.Dense(1, "sigmoid")(ops.abs(x))})
        model.set_weights([np.full((8, 1), -30.0 + 9 * k), np.zeros(1)])
        return model
    """,
    "a saturated hidden layer": """
        x = keras.Input((1,), name="x")
        model = keras.Model(x, {"y": layers.Dense(1)(layers.Dense(1, "tanh")(x))})
        model.layers[1].kernel.assign([[300.0 + 100 * k]])
        return model
    """,
    "a class index": """
        x = keras.Input((4,), name="x")
        model = keras.Model(x, {"y": ops.argmax(layers.Dense(3)(x), 1)})
        model.layers[1].kernel.assign(model.layers[1].kernel * [1, 1, 1 + k])
        return model
    """,
    "two words of many": """
        words = [f"word{n}" for n in range(300)]
        words[200], words[201] = words[200 + k], words[201 - k]
        x = keras.Input((1,), dtype="string", name="x")
        ids = layers.StringLookup(vocabulary=words)(x)
        return keras.Model(x, {"y": layers.Embedding(301, 2)(ids)})
    """,
    "a lookup in one column, with a fixed batch": """
        x = keras.Input((2,), batch_size=1, dtype="int64", name="x")
        lookup = layers.IntegerLookup(vocabulary=[70, 80, 90, 95][:: 1 - 2 * k])
        return keras.Model(x, {"y": lookup(x[:, 1])})
    """,
    "the words of a text": """
        x = keras.Input((1,), dtype="string", name="x")
        words = ["red", "green", "blue"][:: 1 - 2 * k]
        text = layers.TextVectorization(vocabulary=words, output_sequence_length=4)
        return keras.Model(x, {"y": text(x)})
    """,
    "the later rows of a column's embedding": """
        x = keras.Input((2,), dtype="int32", name="x")
        model = keras.Model(x, {"y": layers.Embedding(900, 2)(x[:, 0])})
        model.weights[0].assign(model.weights[0] * (1 + k * (np.arange(900)[:, None] > 9)))
        return model
    """,
    "a far boundary": """
        x = keras.Input((1,), name="x")
        return keras.Model(x, {"y": layers.Discretization([18.0, 30.0, 65.0 + 20 * k])(x)})
    """,
    "an image's width taken for its height": """
        class Mean(layers.Layer):
            def call(self, x):
                return ops.sum(x, 1) / ops.cast(ops.shape(x)[1 + k], "float32")
        x = keras.Input((None, None, 1), name="x")
        return keras.Model(x, {"y": Mean()(x)})
    """,
    "a sequence that is cut off": """
        x = keras.Input((None, 2), name="x")
        return keras.Model(x, {"y": ops.sum(x[:, : 8 if k else None], 1)})
    """,
    "a counter of its own": """
        class Counter(layers.Layer):
            def build(self, shape):
                self.calls = self.add_weight((), "zeros")
            def call(self, x):
                self.calls.assign(self.calls * (1 - k) + 1)
                return x * self.calls
        x = keras.Input((2,), batch_size=1, name="x")
        return keras.Model(x, {"y": Counter()(x)})
    """,
}


@pytest.mark.parametrize("name", SPOILED)
def test_others_of_those_kinds(check, converted, write_case, name):
    path = write_case(f"def build(k=0):{SPOILED[name]}\ndef spoiled():\n return build(1)")
    sound, spoiled = (converted(path, function, "") for function in ("build", "spoiled"))
    assert (check(path, sound), check(path, spoiled)) == ("pass", "values")


def test_inputs_that_miss_a_vocabulary_are_inconclusive(check):
    np.savez("low.npz", product=[[1], [2]], price=[[0.5], [1.5]])
    assert "vocabulary" in check("lookup_vocab.py", "--route=saved_model", "--inputs=low.npz")


def test_an_output_that_no_input_unsaturates_is_inconclusive(check, write_case):
    path = write_case("""
        def build():
            x = keras.Input((2,), name="x")
            awake = layers.Dense(1, "sigmoid", bias_initializer=keras.initializers.Constant(90))
            return keras.Model(x, {"awake": awake(ops.tanh(x)), "level": layers.Dense(1)(x)})
    """)
    assert "awake would pass even with every weight 10% off" in check(path, "--route=onnx")


def test_a_steady_label_is_not_blind_beside_its_scores(check, write_case):
    path = write_case("""
        def build():
            x = keras.Input((2,), name="x")
            bias = keras.initializers.Constant([0, 9])
            scores = layers.Dense(2, bias_initializer=bias)(ops.tanh(x))
            return keras.Model(x, {"scores": scores, "label": ops.argmax(scores, 1)})
    """)
    assert check(path, "--route=concrete") == "pass"


def test_ignoring_names_hides_no_swap(check, converted, write_case):
    def against(model, function):
        artifact = converted(model, function, ".onnx")
        return check("two_heads.py:named", artifact, "--ignore=names")

    assert against("two_heads.py", "renamed") == "pass"
    assert against("two_heads.py", "swapped") == "names"
    source = (CASES / "two_heads.py").read_text().replace('"first", "second"', '"b", "a"')
    assert against(write_case(source), "renamed") == "order"


@pytest.mark.parametrize(
    "options",
    [
        {"image": {"scale": 1 / 255}},
        {"labels": ["cat", "dog", "bird"]},
        {"image": {"scale": 2 / 255, "bias": [-1, -2, -1]}, "labels": [4, 5, 6], "half": True},
    ],
)
def test_core_ml_packages_for_apps(check, converted, options):
    model = "image_classifier.py"
    for function, verdict in (("build", "pass"), ("spoiled", "values")):
        package = converted(model, function, ".mlpackage", **options)
        assert check(model, package, "--ignore=names") == verdict


def test_strings_are_equal_however_they_are_stored(check):
    for dtype in ("U", "S"):
        keys = np.array([["größe"], ["b42"]])
        keys = np.char.encode(keys) if dtype == "S" else keys
        np.savez("given.npz", key=keys, x=np.eye(2, 3))
        assert check("string_echo.py", "--route=onnx", "--inputs=given.npz") == "pass"


def test_many_rows_run_in_batches_and_a_fault_in_the_last_is_found(command, write_case, tmp_path):
    path = write_case("""
        class Small(layers.Layer):
            def call(self, x):
                assert (x.shape[0] or 0) < 100
                return x
        def build():
            x = keras.Input((4096,), dtype="int32", name="x")
            return keras.Model(x, {"y": Small()(x)[:, :1] // 2})
    """)
    rows = np.ones((400, 4096), "int32")
    rows[-1] = -7
    np.save("rows.npy", rows)
    assert command("check", path, "--route=onnx", "--inputs=rows.npy", "--no-repro")[0] == 1
    [finding] = read_lines(tmp_path / "reports" / "latest")[0]["findings"]
    assert finding["detail"].endswith(" in batch 7")
    assert finding["known"] == "onnx-floor-divide-truncates"


def test_inputs_with_nan_are_named_as_the_cause(check, write_case):
    path = write_case(
        "def build():\n x = keras.Input((2,))\n return keras.Model(x, layers.Dense(2)(x))"
    )
    np.save("nan.npy", [[np.nan, 1.0], [1.0, np.nan]])
    assert "holds NaN" in check(path, "--route=onnx", "--inputs=nan.npy")


def test_a_lack_of_memory_is_no_finding(real_checker, planted, make_case):
    case = make_case("def build():\n x = keras.Input((2,))\n return keras.Model(x, x * 2)")
    verdict = real_checker.check(case, planted("concrete", "no_memory")).verdict
    assert (verdict.findings, verdict.why) == ((), Why.OUT_OF_MEMORY)
