"""The routes that quantize, and `export --quantize`."""

import re
from pathlib import Path

import numpy as np
import pytest

import kconform
from kconform.core.case import load_case
from kconform.core.paths import CASES
from kconform.generation.keras2.translation import translated
from kconform.routes import ROUTES

MODELS = Path(__file__).parents[1] / "cases" / "models"
DENSE = """
def build():
    x = keras.Input((40,), name="x")
    return keras.Model(x, {"y": layers.Dense(3)(layers.Dense(64, activation="relu")(x))})
"""
INPUTS = """
def inputs():
    return {"x": np.random.default_rng(0).normal(size=(60, 40)).astype("float32")}
"""
DROWNED = """
def build():
    x = keras.Input((40,), name="x")
    both = ops.concatenate([x, x * 1e4], axis=-1)
    return keras.Model(x, {"y": layers.Dense(3, name="head")(ops.tanh(both)[:, :40])})
"""


@pytest.mark.parametrize("route", [name for name, route in ROUTES.items() if route.quantize])
def test_a_route_rounds_a_plain_model_and_no_more(real_checker, make_case, route):
    device = "evaluator" if route == "coreml_int8" else "cpu"
    verdict = real_checker.check(make_case(DENSE + INPUTS), ROUTES[route], device).verdict
    assert verdict.aspects["values"] == "pass" and not verdict.new
    assert verdict.worst.error > 1e-5 and verdict.worst.allowance < 0.3


def test_what_a_quantizer_leaves_behind_stays_in_the_scratch_folder(
    real_checker, make_case, planted
):
    route = planted("onnx_int8", "littering_quantizer")
    verdict = real_checker.check(make_case(DROWNED + INPUTS), route).verdict
    assert not verdict.findings and verdict.aspects["shape"] == "pass"
    assert not Path("augmented_model.onnx").exists()


def test_a_range_that_clips_its_own_samples_is_a_fault(real_checker):
    case = load_case(CASES / "witnesses" / "litert_16x8_sum.py")
    [finding] = real_checker.check(case, ROUTES["litert_16x8"], "cpu").verdict.findings
    assert finding.kind == "values" and "clips the very samples" in finding.detail
    assert real_checker.check(case, ROUTES["litert_int8"], "cpu").verdict.status == "pass"


def test_a_range_that_merely_ends_at_zero_is_not_taken_for_a_relu(real_checker):
    case = load_case(MODELS.parent / "positive_logit_network.py")
    verdict = real_checker.check(case, ROUTES["onnx_int8"]).verdict
    assert "values" in verdict.aspects and not verdict.findings


def test_the_models_own_clipping_is_tried_before_any_other(real_checker):
    case = load_case(MODELS.parent / "squeeze_excite_network.py")
    verdict = real_checker.check(case, ROUTES["onnx_int8"]).verdict
    assert verdict.status == "pass", verdict.findings


def test_a_quantized_float16_model_is_judged(real_checker, make_case):
    case = make_case("""
        def build():
            x = keras.Input((40,), dtype="float16", name="x")
            return keras.Model(x, {"y": layers.Dense(8, dtype="float16")(x) * x[:, :8]})
        """)
    verdict = real_checker.check(case, ROUTES["onnx_int8"]).verdict
    assert verdict.status == "pass", verdict.reason


def test_a_nan_of_keras_is_no_fault_of_the_quantizer(real_checker, make_case):
    with_nan = INPUTS.replace("normal(size=(60, 40))", "choice([np.nan, *range(99)], (60, 40))")
    verdict = real_checker.check(make_case(DENSE + with_nan), ROUTES["onnx_dynamic"]).verdict
    assert verdict.status == "inconclusive" and "integers cannot hold" in verdict.reason.text


@pytest.mark.parametrize(
    ("outputs", "a", "b"),
    [
        # The limit lies within half a step of zero.
        ('{"y": ops.minimum(a, 6.0), "z": b * 2}', [20, -30, 1e4, -1e4], [0, 1, 2, 3]),
        # The last divisor rounds to zero, and the remainder is NaN.
        ('{"y": ops.mod(a * 2, b * 2) * 3}', [5e3, 127, 3, 1], [5e3, 5e3, 5e3, 5]),
    ],
)
def test_what_rounds_to_zero_is_no_fault(real_checker, make_case, outputs, a, b):
    source = f"""
def build():
    a, b = (keras.Input(batch_shape=(1, 4), name=name) for name in "ab")
    return keras.Model([a, b], {outputs})

def inputs():
    return {{"a": np.array([{a}], "float32"), "b": np.array([{b}], "float32")}}
"""
    assert not real_checker.check(make_case(source), ROUTES["litert_int8"], "cpu").verdict.findings


def test_a_signal_that_rounding_swamps_is_inconclusive(real_checker, make_case):
    verdict = real_checker.check(make_case(DROWNED + INPUTS), ROUTES["litert_int8"], "cpu").verdict
    assert verdict.status == "inconclusive" and "swamps the signal" in verdict.reason.text


def test_check_chooses_the_routes_of_a_mode(command, write_case):
    code, out, _ = command("check", write_case(DENSE), "--quantize=dynamic", "--device=cpu")
    assert code == 0 and "inputs that were made up" in out
    assert [line.split()[0] for line in out.splitlines()[1:3]] == [
        "litert_dynamic/cpu",
        "onnx_dynamic/cpu",
    ]


@pytest.mark.parametrize(
    ("mode", "outs"),
    [
        ("fp16", ["m.tflite", "m.onnx", "m.mlpackage", "m.xml"]),
        ("dynamic", ["m.tflite", "m.onnx", "m.mlpackage"]),
        ("16x8", ["m.tflite", "m.onnx"]),
    ],
)
def test_each_mode_makes_smaller_files(command, write_case, mode, outs):
    def size(name):
        path = Path(name.replace(".xml", ".bin"))
        return sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file())

    case = write_case(DENSE.replace("64", "512") + INPUTS)
    code, out, err = command("export", case, *outs, f"--quantize={mode}")
    assert code == 0 and out.count("SQNR") == len(outs), out + err
    # The kernels take 88 kB in float32.
    assert all(size(name) < 60_000 for name in outs)


def test_an_exported_int8_file_passes_as_one_that_is_brought(command):
    case, outs = MODELS / "classifier.py", ("m.tflite", "m.onnx")
    images = np.random.default_rng(0).uniform(0, 255, (60, 24, 24, 3))
    report = kconform.export(case, *outs, inputs=images, quantize="int8")
    assert report.conforms and len(report.written) == 2, report
    for name in outs:
        code, out, _ = command("check", case, f"--against={name}")
        assert code == 0 and "activations clipped" in out


def test_a_keras_2_model_is_quantized_too(command, write_case):
    case = write_case(DENSE + INPUTS)
    case.write_text(translated(case.read_text(), (2, 22)))
    code, out, _ = command("export", case, "m.tflite", "m.onnx", "--quantize=int8")
    assert code == 0 and Path("m.tflite").exists() and Path("m.onnx").exists(), out


def test_an_unfit_file_is_not_written(command, write_case):
    arguments = write_case(DROWNED + INPUTS), "m.tflite", "--quantize=int8", "--integer-only"
    code, out, _ = command("export", *arguments)
    assert code == 1 and "accuracy at compare" in out and not Path("m.tflite").exists()
    assert "without --integer-only, --quantize int8 leaves" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["export", "m.mlpackage", "m.onnx", "--quantize=int8"], "give --inputs"),
        (["export", "m.xml", "--quantize=int8"], "--quantize takes fp16, not int8"),
        (["check", "--quantize=int8", "--route=onnx"], "--quantize chooses the routes"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_file(command, write_case, arguments, message):
    code, _, err = command(arguments[0], write_case(DENSE), *arguments[1:])
    assert code == 2 and message in err and not list(Path().glob("m.*"))


@pytest.mark.parametrize("given", [{"quantize": "int4"}, {"min_agreement": 95}, {"max_error": "1"}])
def test_the_functions_refuse_bad_values(given):
    with pytest.raises(kconform.InputError, match=f"{next(iter(given))} must be"):
        kconform.check("model.keras", **given)


COMPARED = """
def build():
    a, b = keras.Input((16,), name="a"), keras.Input((16,), name="b")
    return keras.Model([a, b], {{"y": ops.{}(a, b)}})

def inputs():
    a, b = np.random.default_rng(0).normal(size=(2, 8, 16)).astype("float32") * np.float32({})
    return {{"a": a, "b": b}}
"""


@pytest.mark.parametrize(("op", "size"), [("equal", 1e-12), ("equal", 0.01), ("greater", 0.01)])
def test_a_comparison_that_rounding_flips_is_no_fault(real_checker, make_case, op, size):
    case = make_case(COMPARED.format(op, size))
    assert not real_checker.check(case, ROUTES["litert_int8"], "cpu").verdict.findings


def test_the_script_of_a_quantized_fault_exits_0_on_mere_rounding(command, warm_python):
    witness = CASES / "witnesses" / "litert_16x8_sum.py"
    arguments = "--route=litert_16x8", "--device=cpu", "--include-data", "--report-dir=r"
    assert "reproduce (verified)" in command("check", witness, *arguments)[1]
    [script] = Path("r").glob("findings/*/repro.py")
    # A sum that the quantizer gets right. Its result lies between two levels, and so is rounded.
    right = "return keras.Model(x, {'y': x[:, 0] * 1.3 - x[:, 1] * 0.47})"
    mended = re.sub(r"return keras.Model\(.*", right, script.read_text())
    assert mended != script.read_text()
    script.write_text(mended)
    done = warm_python(script.parent, "repro.py")
    expected, actual = re.findall(r"(?m)^(?:expected|actual) +(\S+)", done.stdout)
    assert done.returncode == 0 and expected != actual


LARGE = """
def build():
    keras.utils.set_random_seed(0)
    x = keras.Input((1024,), name="x")
    return keras.Model(x, {"y": layers.Dense(8)(layers.Dense(1100, "relu")(x))})

def inputs():
    return {"x": np.random.default_rng(0).normal(size=(60, 1024)).astype("float32")}
"""
DOUBLED_SCALE = """
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from kconform.toolchains.litert.flatbuffer import packed

model = schema.ModelT.InitFromPackedBuf(open("m.tflite", "rb").read(), 0)
[kernel] = (t for t in model.subgraphs[0].tensors if list(t.shape) == [8, 1100])
kernel.quantization.scale = kernel.quantization.scale * np.float32([1] * 7 + [2])
open("spoiled.tflite", "wb").write(packed(model))
print(0)
"""


def test_the_fewer_runs_of_a_large_twin_still_catch_one_wrong_scale(command, write_case, script):
    case = write_case(LARGE)
    assert command("export", case, "m.tflite", "--quantize=int8")[0] == 0
    script(DOUBLED_SCALE)
    code, out, _ = command("check", case, "--against=spoiled.tflite", "--device=xnnpack")
    assert code == 1 and "values at compare" in out, out
