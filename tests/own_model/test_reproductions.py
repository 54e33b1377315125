"""A script that is offered shows its fault, and a report holds nothing that it should not."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from kconform.checking.explain.verification import ScriptRun
from kconform.core.paths import CASES

pytestmark = pytest.mark.xdist_group("reproductions")
OWN_CASES = Path(__file__).parents[1] / "cases"
REPORT = Path("reports", "latest")


def report_text():
    return "".join(file.read_text() for file in REPORT.rglob("*") if file.is_file())


def standalone(out):
    return "reproduce (verified)" in out and "your own files" not in out


@pytest.mark.parametrize(
    ("path", "route"),
    [
        (OWN_CASES / "mixed_half.py", "litert"),
        (CASES / "where_sqrt.py", "onnx"),
        (OWN_CASES / "stateful_stream.py", "onnx"),
        (OWN_CASES / "two_heads.py", "litert"),
        (OWN_CASES / "one_length_only.py", "concrete"),
    ],
    ids=lambda each: getattr(each, "stem", each),
)
def test_the_script_stands_alone_and_shows_the_fault(command, path, route):
    device = ["--device=cpu"] * (route == "litert")
    code, out, _ = command("check", path, f"--route={route}", *device)
    assert code == 1 and standalone(out), out


def test_an_argument_that_the_config_omits_is_in_the_script(command, write_case):
    path = write_case("""
        class Shifted(layers.Layer):
            def __init__(self, shift=0, **kwargs):
                super().__init__(**kwargs)
                self.shift = shift
            def get_config(self):
                return {"name": self.name}
            def call(self, x):
                return (ops.abs(x) + self.shift) // 2
        def build():
            x = keras.Input((4,), dtype="int32", name="x")
            return keras.Model(x, {"y": Shifted(-9)(x)})
    """)
    assert standalone(command("check", path, "--route=onnx")[1])
    assert "Shifted(shift=-9)" in report_text()


def test_a_script_that_shows_nothing_is_not_offered(command, monkeypatch):
    failing = ScriptRun("it exits with status 0")
    monkeypatch.setattr("kconform.checking.explain.explainer.verify", lambda *args: failing)
    out = command("check", CASES / "gelu_exact.py", "--route=onnx")[1]
    assert "dropped, since it exits with status 0" in out and "repro.py" not in out
    assert not [*REPORT.rglob("repro.py"), *REPORT.rglob("issue.md")]
    assert json.loads(next(REPORT.rglob("finding.json")).read_text())["script"] == ""


LITERALS = {
    "beside a Lambda": """
        def build():
            x = keras.Input((2,), name="x")
            h = layers.Dense(2)(x)
            model = keras.Model(x, {"y": layers.Lambda(lambda h: ops.gelu(h, False))(h)})
            model.set_weights([np.array([[0.4242, 0.5], [1, 2]]), np.array([0.1, 0.6161])])
            return model
    """,
    "in a custom layer": """
        SCALE = 0.4242
        class Own(layers.Layer):
            def call(self, x):
                return keras.activations.gelu(x * np.array([SCALE, 0.6161], "float32"))
        def build():
            x = keras.Input((2,), name="x")
            return keras.Model(x, {"y": Own()(x)})
    """,
    "as an operand and in a config": """
        def build():
            x = keras.Input((2,), name="x")
            h = layers.Normalization(mean=[0.6161, 0.5], variance=[1.0, 2.0])(x)
            return keras.Model(x, {"y": ops.mod(h, np.float32([0.4242, 0.3]))})
    """,
}


@pytest.mark.parametrize("name", LITERALS)
def test_literals_stay_out_of_the_report(command, write_case, monkeypatch, name):
    if name != "beside a Lambda":
        shown = ScriptRun(None)
        monkeypatch.setattr("kconform.checking.explain.explainer.verify", lambda *args: shown)
    tail = "\n        def inputs():\n            return {'x': np.array([[-0.7373, -1.5]])}"
    path = write_case(LITERALS[name].rstrip() + tail)
    code, out, _ = command("check", path, "--route=onnx")
    assert code == 1 and "reproduce (verified)" in out, out
    assert not re.search(r"\.(4242|6161|7373)", report_text())
    if name == "in a custom layer":
        command("check", path, "--route=onnx", "--include-data")
        assert "0.4242" in report_text()


def test_a_toolchains_message_loses_its_numbers(command, write_case):
    path = write_case("""
        class Loud(layers.Layer):
            def call(self, x):
                if not tf.executing_eagerly():
                    raise ValueError(f"dense<0x4242> {np.array([0.6161, 0.5])}" + "" * int(0.7373))
                return x
            def compute_output_shape(self, shape):
                return shape
        def build():
            x = keras.Input((2,), name="x")
            return keras.Model(x, {"y": Loud()(x)})
    """)
    assert "0.6161" in command("check", path, "--route=concrete", "--no-repro")[1]
    assert "ValueError" in report_text()
    assert not re.search(r"x4242|\.6161|\.7373", report_text())


def test_a_models_text_steers_no_terminal(command, write_case):
    path = write_case("""
        def build():
            x = keras.Input((2,), name="x")
            return keras.Model(x, {"a\\x1b[2J\\x9b\\u2028b": keras.activations.gelu(x)})
    """)
    code, out, err = command("check", path, "--route=onnx")
    assert code == 1 and "reproduce (verified)" in out, out + err
    assert not re.search("[\x1b\x9b\u2028]", out + err + report_text())
    loud = write_case("def build():\n    raise ValueError('\\x1b]0;title\\x07')")
    assert "\\x1b]0;title\\x07" in command("check", loud, "--route=onnx")[2]


def test_a_fault_that_needs_a_file_of_inputs_gets_a_script_that_reads_it(command, write_case):
    path = write_case("""
        class Net(keras.Model):
            def call(self, x):
                return {"y": ops.where(x * 2 == 14746, -7, 8) // 2}
        def build():
            return Net()
    """)
    np.savez("secret.npz", x=np.array([[7373]], "int32"))
    out = command("check", path, "--route=onnx", "--inputs=secret.npz")[1]
    assert "reproduce (verified)" in out and "reads your own files" in out, out
    assert "7373" not in report_text()
