"""`--integer-only`, and the device litert/micro."""

import importlib.util
import re
import shutil
from pathlib import Path

import pytest

from kconform.core.case import load_case
from kconform.core.paths import CASES
from kconform.routes import ROUTES

OWN_CASES = Path(__file__).parents[1] / "cases"
needs_micro = pytest.mark.skipif(
    not importlib.util.find_spec("tflite_micro"), reason="run `./run --setup --device micro`"
)
ON_MICRO = """
import json, case, numpy as np, onnxruntime
from ai_edge_litert.interpreter import Interpreter
from tflite_micro import runtime

frames = case.inputs(seed=1)["frames"][:, None]
keras = np.array(case.build()(frames[:, 0])["word"])
micro = runtime.Interpreter.from_file("m.tflite", arena_size=ARENA)
session = onnxruntime.InferenceSession("m.onnx")


def on_micro(levels):
    micro.set_input(levels, 0)
    micro.invoke()
    return micro.get_output(0)


def error(run, taken, given):
    levels = np.clip(np.round(frames / taken[0]) + taken[1], -128, 127).astype("int8")
    words = np.concatenate([run(row) for row in levels])
    assert words.dtype == np.int8
    return float(np.abs((words.astype(int) - given[1]) * given[0] - keras).max())


in_onnx = error(lambda levels: session.run(None, {"frames": levels})[0], *SCALES[2:])
types = {np.dtype(t["dtype"]).name for t in Interpreter("m.tflite").get_tensor_details()}
print(json.dumps([error(on_micro, *SCALES[:2]), in_onnx, sorted(types)]))
"""


@needs_micro
def test_a_keyword_spotter_runs_on_the_raw_interpreter_with_what_is_printed(command, script):
    shutil.copy(OWN_CASES / "keyword_spotter.py", "case.py")
    flags = "--quantize=int8", "--integer-only", "--device=micro"
    code, out, _ = command("export", "case.py", "m.tflite", "m.onnx", *flags)
    assert code == 0 and out.count("frames int8[1,49,10,1]") == 2, out
    assert "AVERAGE_POOL_2D, CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED, RESHAPE, SOFTMAX" in out
    scales = [(float(s), int(z)) for s, z in re.findall(r"scale (\S+), zero point (\S+)", out)]
    arena = re.search(r"micro arena: ([\d,]+) bytes", out)[1].replace(",", "")
    *errors, types = script(ON_MICRO.replace("ARENA", arena).replace("SCALES", str(scales)))
    assert max(errors) < 0.06 and types == ["int32", "int8"]


def test_layers_without_an_integer_kernel_are_listed(command, write_case):
    case = write_case("""
        def build():
            x = keras.Input((8,), name="x")
            wave = layers.Lambda(ops.sin, name="wave")(layers.Dense(8)(x))
            return keras.Model(x, {"y": layers.Dense(3)(wave)})

        def inputs():
            return {"x": np.random.default_rng(0).normal(size=(60, 8)).astype("float32")}
    """)
    code, out, _ = command(
        "export", case, "m.tflite", "m.onnx", "--quantize=int8", "--integer-only"
    )
    listed = re.findall(r"no integer kernel: (.*)", out)
    assert listed == ["wave (layers.Lambda): SIN", "wave (layers.Lambda): Sin"], out
    assert code == 1 and not list(Path().glob("m.*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["m.tflite", "--integer-only"], "needs --quantize int8"),
        (["m.tflite", "--integer-only", "--quantize=dynamic"], "needs --quantize int8"),
        (["m.mlpackage", "--integer-only", "--quantize=int8"], "is for .tflite and .onnx"),
        (["m.onnx", "--device=micro"], "no OUT is one"),
        (["m.tflite", "--device=gpu"], "--device takes micro"),
    ],
)
def test_options_that_cannot_go_together_are_refused(fresh_command, write_case, arguments, message):
    code, _, err = fresh_command("export", write_case("def build(): ..."), *arguments)
    assert code == 2 and message in err


@needs_micro
@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("ops.tile(x, (1, 2, 1))", "builtin opcode 'TILE'"),
        ("layers.SimpleRNN(2, return_sequences=True)(x)", "computes the size of a tensor"),
    ],
)
def test_what_micro_lacks_is_a_refusal_and_no_fault(real_checker, make_case, body, why):
    case = make_case(f"""
        def build():
            x = keras.Input((3, 4), name="x")
            return keras.Model(x, {{"y": {body}}})
    """)
    verdict = real_checker.check(case, ROUTES["litert"], "micro").verdict
    assert not verdict.findings and verdict.why == "unsupported" and why in verdict.reason.text


@needs_micro
def test_a_fault_of_micros_own_kernels_keeps_a_file_from_being_written(real_checker, command):
    witness = CASES / "witnesses" / "micro_relu6.py"
    verdicts = [
        real_checker.check(load_case(witness), ROUTES["litert_int8"], device).verdict
        for device in ("cpu", "micro")
    ]
    assert [[f.known for f in each.findings] for each in verdicts] == [
        [],
        ["micro-int8-relu6-scale"],
    ]
    Path("x.csv").write_text("\n".join(f"-3,{n / 10},2,9" for n in range(60)))
    code, out, _ = command(
        "export", witness, "m.tflite", "--quantize=int8", "--inputs=x.csv", "--device=micro"
    )
    assert code == 1 and "micro-int8-relu6-scale" in out and not Path("m.tflite").exists(), out
