"""`kconform inspect` on each format."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.xdist_group("files")

FORMATS = ("onnx", "tflite", "mlpackage")


@pytest.fixture
def nodes(command):
    def nodes(*args):
        code, out, err = command("inspect", *args, "--json")
        assert code == 0, err
        return json.loads(out)["nodes"]

    return nodes


@pytest.mark.parametrize("suffix", [*FORMATS, "keras", "h5"])
def test_every_format_shows_the_same_dense_layer(nodes, samples, suffix):
    rows = nodes(samples / f"dense.{suffix}")
    assert {"name", "op", "inputs", "consumers", "shapes", "params"} <= set(rows[0])
    assert (rows[0]["name"], rows[0]["position"], rows[-1]["position"]) == ("x", "input", "output")
    assert sum(row["params"] for row in rows) == 55
    assert rows[-1]["shapes"][0][1:] == [5]
    for number, row in enumerate(rows):
        earlier = {each["name"]: each for each in rows[:number]}
        assert all(row["name"] in earlier[name]["consumers"] for name in row["inputs"])
    [layer] = [row for row in nodes(samples / f"dense.{suffix}", "--layers") if row["params"]]
    assert (layer["label"], layer["params"]) == ("Dense(10 -> 5, sigmoid)", 55)


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_convolution_is_folded_with_its_layout_changes(nodes, samples, suffix):
    rows = [row for row in nodes(samples / f"conv.{suffix}", "--layers") if row["op"] != "cast"]
    assert [row["label"] for row in rows[1:]] == ["Conv2D(3 -> 4, 3x3, stride 2, relu)"]


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_loops_body_is_nested_and_counts_for_allow(nodes, command, samples, suffix):
    rows = nodes(samples / f"loop.{suffix}")
    [sine] = [row for row in rows if row["op"].lower() == "sin"]
    [loop] = [row for row in rows if row["name"] == sine["parent"]]
    assert (loop["op"].lower(), sine["depth"]) in {("loop", 1), ("while", 1), ("while_loop", 1)}
    others = ",".join({row["op"] for row in rows} - {sine["op"]})
    code, out, _ = command("inspect", samples / f"loop.{suffix}", "--allow", others)
    assert code == 1
    assert out.splitlines()[-1].startswith(f"not allowed: '{sine['op']}', in 1 of")
    assert command("inspect", samples / f"loop.{suffix}", f"--allow={others},{sine['op']}")[0] == 0


def test_a_saved_model_shows_its_signature_with_the_calls_opened(nodes, samples):
    rows = nodes(samples / "exported")
    assert (rows[0]["name"], rows[0]["position"], rows[-1]["position"]) == ("x", "input", "output")
    assert sum(row["params"] for row in rows) == 55
    [layer] = [row for row in nodes(samples / "exported", "--layers") if row["params"]]
    assert layer["label"] == "Dense(10 -> 5, sigmoid)"
    labels = [row["label"] for row in nodes(samples / "conv_exported", "--layers")]
    assert labels == [None, "Conv2D(3 -> 4, 3x3, stride 2, relu)"]
    rows = nodes(samples / "loop_exported")
    [sine] = [row for row in rows if row["op"] == "Sin"]
    assert [row["op"] for row in rows if row["name"] == sine["parent"]] == ["StatelessWhile"]


def test_rows_are_sorted_columns_chosen_and_names_harmless(command, onnx):
    proto = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 15]> g (float[N,2] x) => (float[N,2] y) '
        "{ y = Relu(h) h = Neg(x) }"
    )
    proto.graph.node[0].name = "\x1b[2J"
    onnx.save(proto, "unsorted.onnx")
    assert command("inspect", "unsorted.onnx", "--columns=op,name,shapes")[1].splitlines() == [
        "op     name     shapes",
        "Input  x        (N, 2)",
        "Neg    h        (N, 2)",
        "Relu   \\x1b[2J  (N, 2)",
        "",
        "2 nodes, 0 parameters: Neg 1, Relu 1",
    ]
    assert "unknown column 'size'" in command("inspect", "unsorted.onnx", "--columns=size")[2]


def test_a_file_that_carries_code_is_not_run_to_inspect_it(command, samples):
    code, _, err = command("inspect", samples / "lambda.h5")
    assert code == 2
    assert "--allow-code" in err


def test_onnx_is_inspected_without_tensorflow(fresh_command, onnx, tmp_path, monkeypatch):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('imported')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    model = Path(onnx.__file__).parent / "backend/test/data/light/light_resnet50.onnx"
    code, out, _ = fresh_command("inspect", model, "--layers")
    assert code == 0
    assert "Conv2D(3 -> 64, 7x7, stride 2)" in out


TWO_ENTRY_POINTS = """
import coremltools as ct
import tensorflow as tf
from coremltools.converters.mil import Builder as mb

spec, module = tf.TensorSpec((1, 4), name="x"), tf.Module()
module.encode = tf.function(lambda x: {"y": tf.nn.relu(x)}, input_signature=[spec])
module.decode = tf.function(lambda x: {"z": tf.sin(x)}, input_signature=[spec])
signatures = {"encode": module.encode, "serving_default": module.decode}
tf.saved_model.save(module, "two", signatures=signatures)
with open("two.tflite", "wb") as file:
    file.write(tf.lite.TFLiteConverter.from_saved_model("two", [*signatures]).convert())

both = ct.utils.MultiFunctionDescriptor()
for name, op in (("encode", mb.relu), ("serving_default", mb.sin)):
    traced = mb.program([mb.TensorSpec((1, 4))], ct.target.iOS18)
    program = traced((lambda op: lambda x: op(x=x))(op))
    ct.convert(program, minimum_deployment_target=ct.target.iOS18).save(f"{name}.mlpackage")
    both.add_function(f"{name}.mlpackage", "main", name)
both.default_function_name = "encode"
ct.utils.save_multifunction(both, "two.mlpackage")
"""


def test_allow_sees_every_entry_point(command, warm_python, tmp_path):
    (tmp_path / "make.py").write_text(TWO_ENTRY_POINTS)
    done = warm_python(tmp_path, "make.py")
    assert done.returncode == 0, done.stderr
    for file, spelled in (("two.tflite", str.upper), ("two", str.title), ("two.mlpackage", str)):
        for allowed, other, entry in (
            ("relu", "sin", "serving_default"),
            ("sin", "relu", "encode"),
        ):
            code, out, _ = command("inspect", file, "--json", f"--allow={spelled(allowed)},cast")
            [(op, [name])] = json.loads(out)["not_allowed"].items()
            assert (code, op, name.split("/")[0]) == (1, spelled(other), entry)
