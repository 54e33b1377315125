"""The user's own limit, live models, and the layer at which a file goes wrong."""

import json
from pathlib import Path

import numpy as np
import pytest

import kconform
from kconform.core.paths import CASES

THREE_LAYERS = """
    def build():
        keras.utils.set_random_seed(0)
        x = y = keras.Input((4,), name="x")
        for name, units in (("early", 5), ("middle", 6), ("late", 3)):
            y = layers.Dense(units, "tanh", name=name)(y)
        return keras.Model(x, y)
"""

LIVE = """
import keras
import numpy as np
import pytest

import kconform


class Scale(keras.layers.Layer):
    def __init__(self, factor=1.0, **kwargs):
        super().__init__(**kwargs)
        self.factor = factor

    def call(self, x):
        return x * self.factor

    def get_config(self):
        return {"name": self.name}


class Pair(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dense = keras.layers.Dense(2)

    def call(self, inputs):
        a, b = inputs
        return {"y": self.dense(a) - b}


def test_forgotten_setting():
    x = keras.Input((4,), name="x")
    with pytest.raises(kconform.InputError, match="not survive saving.*Scale.factor is 3"):
        kconform.export(keras.Model(x, Scale(3.0)(x)), "scale.onnx")


def test_tuple():
    model, pair = Pair(), (np.float32([[1, 2, 3], [0, 1, -1]]), np.float32([[1, 0], [2, 5]]))
    model(pair)
    report = kconform.export(model, "pair.onnx", inputs=pair)
    assert report, str(report)
"""


@pytest.fixture
def spoiled(command, write_case, onnx):
    """A case, and its file with the middle layer's kernel off by a share."""

    def spoil(share):
        case = write_case(THREE_LAYERS)
        assert command("export", case, "m.onnx")[0] == 0
        proto = onnx.load("m.onnx")
        [kernel] = [each for each in proto.graph.initializer if list(each.dims) == [5, 6]]
        changed = onnx.numpy_helper.to_array(kernel) * np.float32(1 + share)
        kernel.CopyFrom(onnx.numpy_helper.from_array(changed, kernel.name))
        onnx.save(proto, "m.onnx")
        return case

    return spoil


def test_against_names_the_first_layer_that_is_wrong(command, spoiled):
    code, out, _ = command("check", spoiled(0.05), "--against=m.onnx")
    assert code == 1 and "first diverging layer: middle (layers.Dense)" in out, out


def test_the_users_limit_replaces_the_allowance_and_is_shown(command, spoiled):
    check = ("check", spoiled(1e-3), "--against=m.onnx", "--report-dir=report")
    assert [command(*check, *more)[0] for more in ([], ["--atol=1e-6"], ["--rtol=1e-6"])] == [1] * 3
    code, out, _ = command(*check, "--atol=0.01")
    assert code == 0 and "your own limit" in out and "0.01" in out
    assert json.loads(Path("report/run.json").read_text())["atol"] == 0.01


def test_a_limit_tighter_than_rounding_stops_an_export(command, write_case):
    code, out, _ = command("export", write_case(THREE_LAYERS), "m.onnx", "--atol=1e-12")
    assert (code, Path("m.onnx").exists()) == (1, False), out


def test_no_limit_excuses_a_wrong_integer(command):
    case = CASES / "int_floordiv_negative.py"
    assert command("check", case, "--route=onnx", "--no-repro", "--atol=5")[0] == 1


@pytest.mark.parametrize("bad", [{"atol": -1}, {"rtol": float("nan")}, {"opset": 0}])
def test_a_senseless_argument_is_refused(bad):
    with pytest.raises(kconform.InputError, match=f"{next(iter(bad))} must be"):
        kconform.check(CASES / "sequential_dense.py", **bad)


def test_the_suite_takes_no_limit(forked_suite):
    run = forked_suite("--atol=1")
    assert run.code == 4 and "unrecognized arguments: --atol" in run.output


def test_the_api_reads_known_issues(tmp_path):
    with pytest.raises(kconform.InputError, match=r"absent\.toml"):
        kconform.check(CASES / "sequential_dense.py", known=[tmp_path / "absent.toml"])


def test_live_models_are_judged_as_they_are_or_refused_with_the_cause(their_pytest, tmp_path):
    output = their_pytest(LIVE)
    assert "2 passed" in output, output
    assert [path.name for path in tmp_path.glob("*.onnx")] == ["pair.onnx"]
