"""`check` and `export` with Keras on JAX and on torch."""

import json
from pathlib import Path

import numpy as np
import pytest

from kconform.backends import BACKENDS
from kconform.core.case import load_case
from kconform.core.finding import Kind
from kconform.core.result import Status
from kconform.report.reading import read_report
from kconform.routes import ROUTES

CASES = Path(__file__).parents[1] / "cases" / "backends"
EXPECTED = json.loads((CASES / "expected.json").read_text())
OTHERS = [
    pytest.param(name, marks=pytest.mark.xdist_group(name))
    for name, backend in BACKENDS.items()
    if not backend.traces
]


@pytest.fixture(params=OTHERS)
def backend(request, real_checker):
    if request.param not in real_checker.stack.versions:
        pytest.skip(f"`./run --setup --backend {request.param}` installs it")
    return request.param


def test_the_verdicts_that_were_established_without_kconform(real_checker, backend):
    for name, routes in EXPECTED.items():
        case = load_case(CASES / f"{name}.py").on(backend)
        for route in (route for route in routes if ROUTES[route].backend == backend):
            verdict = real_checker.searched(case, ROUTES[route]).verdict
            kinds = {finding.kind for finding in verdict.findings}
            if routes[route] == "pass":
                # Both exporters lose every name.
                assert kinds <= {Kind.NAMES}, (name, route, verdict)
                assert verdict.aspects[Kind.VALUES] is Status.PASS, (name, route, verdict)
            else:
                assert Kind(routes[route]) in kinds, (name, route, verdict)


def test_keras_own_setting_chooses_the_reference(command, backend, monkeypatch, tmp_path):
    monkeypatch.setenv("KERAS_BACKEND", backend)
    arguments = CASES / "native_call.py", "--route=keras_file", "--report-dir=out"
    code, out, _ = command("check", *arguments)
    assert code == 0 and f"on {BACKENDS[backend].title}, as KERAS_BACKEND says" in out
    [line] = map(json.loads, (tmp_path / "out" / "results.jsonl").read_text().splitlines())
    assert (line["backend"], line["route"]) == (backend, "keras_file")
    assert read_report(tmp_path / "out").results[0].route == f"{backend}/keras_file"


@pytest.mark.parametrize(
    ("name", "way"), [("dict_heads", "through TensorFlow"), ("native_call", "own exporter")]
)
def test_an_exported_file_has_the_models_names(command, backend, onnx, name, way):
    code, out, _ = command("export", CASES / f"{name}.py", "m.onnx", "--backend", backend)
    assert code == 0 and way in out, out
    graph = onnx.load("m.onnx").graph
    names = [port.name for port in graph.output]
    assert f"outputs: {names[0]} " in out and all(f"{each} float32" in out for each in names)
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_param


def test_a_small_error_shows_without_a_trace(command, backend, onnx):
    arguments = CASES / "native_call.py", "--backend", backend
    assert command("export", arguments[0], "m.onnx", *arguments[1:])[0] == 0
    proto = onnx.load("m.onnx")
    [kernel] = [each for each in proto.graph.initializer if sorted(each.dims) == [4, 6]]
    wrong = onnx.numpy_helper.to_array(kernel) * np.float32(1.001)
    kernel.CopyFrom(onnx.numpy_helper.from_array(wrong, kernel.name))
    onnx.save(proto, "wrong.onnx")
    assert command("check", *arguments, "--against", "m.onnx")[0] == 0
    assert command("check", *arguments, "--against", "wrong.onnx")[0] == 1


@pytest.mark.xdist_group("torch")
@pytest.mark.parametrize("backend", ["torch"], indirect=True)
def test_rounding_on_exact_inputs_is_no_finding(real_checker, backend, make_case):
    """Whole numbers and halves are exact, but the weights of an interpolation are not."""
    case = make_case("""
        def build():
            x = keras.Input(batch_shape=(2, 4, 5, 3), name="x")
            return keras.Model(x, {"y": layers.Resizing(8, 7, interpolation="bicubic")(x)})

        def inputs():
            values = [0, 0.5, -0.5, 1, -1, 2.5, -2.5, 1.5, -1.5, 2.5, 3, -3, 6, -6, 7, -7, 0.5]
            return {"x": np.resize(values, (2, 4, 5, 3)).astype("float32")}
    """)
    verdict = real_checker.check(case.on(backend), ROUTES["torch/onnx"]).verdict
    assert verdict.aspects[Kind.VALUES] is Status.PASS, verdict


@pytest.mark.xdist_group("jax")
@pytest.mark.parametrize("backend", ["jax"], indirect=True)
def test_a_bicubic_resize_is_not_carried_to_tensorflows_own(real_checker, backend):
    """TensorFlow's takes its weights from a table, and its own allowance covers that."""
    why = real_checker.why_not_carried(load_case(CASES / "bicubic.py").on(backend), searched=False)
    assert why and "another function on TensorFlow" in why


TENSORFLOW_OP_ON_A_WEIGHT = """
class Scale(layers.Layer):
    def build(self, shape):
        self.scale = self.add_weight(shape=shape[-1:], initializer="uniform")

    def call(self, x):
        return tf.multiply(x, self.scale)

    def compute_output_shape(self, shape):
        return shape

def build():
    x = keras.Input((3,), name="x")
    return keras.Model(x, {"y": Scale()(layers.Dense(3)(x))})
"""


def test_a_loaded_model_is_called_as_the_unsaved_one_is(real_checker, backend, make_case):
    """With gradients on, torch would refuse to hand its tensors to a TensorFlow op."""
    result = real_checker.check(make_case(TENSORFLOW_OP_ON_A_WEIGHT), ROUTES[f"keras_to_{backend}"])
    assert result.verdict.findings == ()
