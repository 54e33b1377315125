"""The routes that quantize, and `export --quantize`."""

from pathlib import Path

import pytest

import kconform
from kconform.core.case import load_case
from kconform.core.paths import CASES
from kconform.generation.keras2.translation import translated
from kconform.toolchains.routes import ROUTES

MODELS = Path(__file__).parents[1] / "cases" / "models"
DENSE = """
def build():
    x = keras.Input((40,), name="x")
    return keras.Model(x, {"y": layers.Dense(3)(layers.Dense(64, activation="relu")(x))})
"""
INPUTS = """
def inputs():
    return {"x": np.random.default_rng(0).normal(size=(6, 40)).astype("float32")}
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
    report = kconform.export(case, *outs, quantize="int8")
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
    arguments = write_case(DROWNED + INPUTS), "m.tflite", "--quantize=int8"
    code, out, _ = command("export", *arguments)
    assert code == 1 and "accuracy at compare" in out and not Path("m.tflite").exists()
    arguments = write_case(DENSE + INPUTS), "m.tflite", "--quantize=int8", "--max-error=0.01%"
    assert command("export", *arguments)[0] == 1 and not Path("m.tflite").exists()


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
