"""The files that `kconform export` writes, as their runtimes see them."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from written import order_on_raw_runtimes

TESTS = Path(__file__).parents[1]
CASES = TESTS.parent / "fixtures" / "cases"
OUTS = ("m.tflite", "m.onnx", "m.xml", "m.mlpackage")
OUTPUTS = {
    "classifier": ["scores", "label"],
    "convnext_block": ["logits"],
    "forecaster": ["mean", "spread"],
    "sparse_autoencoder": ["rebuilt", "code", "error"],
    "tabular": ["churn"],
    "text_encoder": ["embedding", "intent"],
}


def ends(command, path):
    rows = json.loads(command("inspect", path, "--json")[1])["nodes"]
    top = [row for row in rows if row["depth"] == 0]
    inputs = {row["name"] for row in top if row["position"] == "input"}
    return inputs, {name for row in top for name in row["outputs"]}


@pytest.mark.parametrize("name", OUTPUTS)
def test_ordinary_models_run_by_name_at_two_sizes(command, warm_python, name):
    case = TESTS / "cases" / "models" / f"{name}.py"
    shipped = warm_python(Path.cwd(), TESTS / "support" / "ship.py", case)
    assert shipped.returncode == 0, shipped.stderr
    code, out, err = command(
        "export", f"{name}.keras", *OUTS, f"--inputs={name}.npz", f"--custom={case}"
    )
    assert code == 0, out + err
    assert order_on_raw_runtimes(f"{name}-1.npz", f"{name}-5.npz") == OUTPUTS[name]
    assert ends(command, "m.mlpackage") == (set(np.load(f"{name}.npz")), set(OUTPUTS[name]))


def test_a_named_output_keeps_its_name_in_every_format(command):
    code, out, _ = command("export", CASES / "founding_named_outputs.py", *OUTS)
    assert code == 0, out
    arrays = {"in/features": [[1, 2]], "out/prediction": [[-3.5]]}
    np.savez("data.npz", **{name: np.float32(value) for name, value in arrays.items()})
    assert order_on_raw_runtimes("data.npz") == ["prediction"]
    assert ends(command, "m.mlpackage") == ({"features"}, {"prediction"})
    assert out.count("outputs: prediction float32[?,1]") == 4
    assert "remedy" not in out
    assert ("evaluator only" in out) == (sys.platform != "darwin")


def test_a_loop_in_a_layer_stays_a_loop_in_every_format(command):
    code, out, _ = command("export", CASES / "founding_loop_in_layer.py", *OUTS)
    assert code == 0, out
    steps = [np.float32([[-2, 0, 1], [3, -0.5, 0.25]])]
    for _ in range(4):
        steps.append(np.tanh(steps[-1]) + 0.5)
    np.savez("data.npz", **{"in/x": steps[0], "out/last": steps[-1], "out/steps": steps[1:]})
    assert order_on_raw_runtimes("data.npz") == ["last", "steps"]
    assert ends(command, "m.mlpackage") == ({"x"}, {"last", "steps"})
    for path, loop in (("m.tflite", "WHILE"), ("m.onnx", "Loop"), ("m.mlpackage", "while_loop")):
        assert loop in json.loads(command("inspect", path, "--json")[1])["ops"]
    assert 'type="Loop"' in Path("m.xml").read_text()
    assert "price: " in out


def test_an_input_of_any_length_can_be_an_output_too(command, write_case):
    case = write_case("""
        def build():
            x, y = (keras.Input((None, 16), name=name) for name in "xy")
            return keras.Model([x, y], {"z": layers.Dense(9)(x - y), "same": y})

        def inputs():
            return dict(zip("xy", np.random.default_rng(0).normal(size=(2, 5, 24, 16))))
    """)
    code, out, _ = command("export", case, "m.xml")
    assert code == 0, out


def test_an_input_that_is_cast_and_cast_back_is_right_when_its_size_changes(command, write_case):
    case = write_case("""
        def build():
            x = keras.Input((64,), name="x")
            return keras.Model(x, {"y": ops.cast(ops.cast(x, "float16"), "float32")})
    """)
    code, out, _ = command("export", case, "m.xml")
    assert code == 0 and 'type="Maximum"' in Path("m.xml").read_text(), out


def test_an_output_that_no_input_reaches_is_in_every_format(command, write_case):
    case = write_case("""
        class Spread(layers.Layer):
            def build(self, shape):
                self.log = self.add_weight((1, 2), keras.initializers.Constant(-1))

            def call(self, x):
                return ops.exp(self.log)

        def build():
            x = keras.Input(batch_shape=(1, 2), name="x")
            return keras.Model(x, {"y": x * 2, "spread": Spread()(x), "ones": ops.ones_like(x)})
    """)
    code, out, _ = command("export", case, *OUTS)
    assert code == 0 and "remedy tied_outputs" in out, out
    x, ones = np.float32([[1, 2]]), np.ones((1, 2), "float32")
    np.savez("data.npz", **{"in/x": x, "out/y": 2 * x, "out/spread": ones / np.e, "out/ones": ones})
    assert order_on_raw_runtimes("data.npz") == ["y", "spread", "ones"]


def test_outputs_that_are_one_tensor_each_get_their_name(command, write_case):
    case = write_case("""
        def build():
            x = keras.Input((2,), name="x")
            twice = x * 2
            return keras.Model(x, {"z": twice, "same": layers.Identity()(x), "a": twice})
    """)
    code, out, _ = command("export", case, *OUTS)
    assert code == 0, out
    x = np.float32([[1, 2]])
    np.savez("data.npz", **{"in/x": x, "out/z": 2 * x, "out/same": x, "out/a": 2 * x})
    assert order_on_raw_runtimes("data.npz") == ["z", "same", "a"]
