"""`check --against` on files that were quantized in each of the ways that people use."""

import json
from pathlib import Path

import numpy as np
import pytest

from kconform.report.reading import read_report

pytestmark = pytest.mark.xdist_group("quantized files")

OUTSIDE = "the inputs lie outside the calibrated range"


@pytest.fixture(scope="module")
def files(tmp_path_factory, warm_python):
    folder = tmp_path_factory.mktemp("quantized")
    script = Path(__file__).parents[1] / "support" / "make_quantized.py"
    done = warm_python(folder, script)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture
def against(command, files):
    """Gives the exit code, the output and the verdict on the first device."""

    def check(name, *more, model="model.keras", inputs="samples.npz"):
        given = [f"--inputs={files / inputs}"] if inputs else []
        arguments = files / model, f"--against={files / name}", "--ignore=names", "--report-dir=r"
        code, out, err = command("check", *arguments, *given, *more)
        return code, out + err, read_report(Path("r")).results[0].verdict

    return check


@pytest.mark.parametrize(
    "name",
    [
        *("good.tflite", "integer_ends.tflite", "dynamic.tflite", "good.xml", "weights.xml"),
        *("good.onnx", "integer_ends.onnx", "operators.onnx", "float_weights.onnx"),
        *("dynamic.onnx", "branch.onnx"),
        *("affine.mlpackage", "int4.mlpackage", "table.mlpackage", "new_table.mlpackage"),
    ],
)
def test_a_sound_file_is_faithful_and_fit(against, name):
    code, out, verdict = against(name)
    assert code == 0, out
    assert verdict.aspects["values"] == verdict.aspects["accuracy"] == "pass"
    [scores] = verdict.fitness.outputs
    # It is rounded, and not by much.
    assert scores.agreement >= 0.97 and 1e-5 < scores.error < 0.2 and scores.sqnr > 20
    assert verdict.fitness.rows == 100 and verdict.fitness.layers


@pytest.mark.parametrize("name", ["narrow.tflite", "narrow.onnx", "narrow.xml"])
def test_a_file_calibrated_on_other_inputs_is_faithful_and_unfit(against, name):
    code, out, verdict = against(name)
    [finding] = verdict.findings
    assert (code, finding.kind) == (1, "accuracy") and verdict.aspects["values"] != "fail"
    assert OUTSIDE in finding.detail and "of image is clipped to 0 to 1" in out
    assert verdict.fitness.layers[0].clipped > 0.9


@pytest.mark.parametrize(
    "name",
    [
        *("scale_doubled.tflite", "kernel_transposed.tflite", "bias_lost.onnx"),
        *("zero_point_moved.onnx", "wrong_dynamic.onnx", "wrong_branch.onnx", "wrong_weights.xml"),
    ],
)
def test_a_spoiled_file_has_wrong_values(against, name):
    code, out, verdict = against(name)
    assert code == 1 and [finding.kind for finding in verdict.findings] == ["values"], out
    assert "wrong even when it is computed in floats" in out


def test_sums_that_saturate_on_this_processor_are_named_and_count_against_fitness(against, files):
    moved = np.load(files / "saturation.npy")
    _, out, verdict = against("eight_bits.onnx")
    assert verdict.aspects["values"] == "pass", out
    assert ("has no VNNI" in out) == (moved > 0)
    assert verdict.fitness.outputs[0].error > moved / 2
    assert "VNNI" not in against("good.onnx")[1]


def test_weights_inside_a_loop_are_seen(against):
    code, out, verdict = against(
        "gru.tflite", "--device=cpu", model="gru.keras", inputs="steps.npz"
    )
    assert code == 0 and verdict.fitness.outputs[0].error > 1e-4, out


def test_the_users_limits_stand_in_for_the_default(against):
    code, out, _ = against("good.onnx", "--max-error=0.01%")
    assert code == 1 and "over your limit of 0.01%" in out and "rounding loses most in" in out
    code, out, _ = against("narrow.onnx", "--min-agreement=0.9")
    assert code == 1 and "under your limit of 90.0%" in out
    assert against("narrow.onnx", "--min-agreement=0")[2].aspects["accuracy"] == "pass"


def test_limits_bear_on_a_float_file_too(against):
    assert against("float.onnx")[2].fitness is None
    assert against("float.onnx", "--max-error=0")[2].aspects["accuracy"] == "fail"


def test_made_up_inputs_are_named_and_condemn_nothing(against):
    code, out, verdict = against("good.onnx", inputs=None)
    assert code == 0 and "inputs that were made up" in out and "accuracy" not in verdict.aspects
    code, out, verdict = against("narrow.onnx", inputs=None)
    assert code == 2 and not verdict.findings and "give --inputs" in out


def test_the_page_plots_the_layers_that_lose_most(against):
    against("narrow.tflite")
    page = Path("r", "index.html").read_text(encoding="utf-8")
    section = page[page.index('id="fitness"') : page.index('id="results"')]
    assert OUTSIDE in section and 'title="image (layers.InputLayer)"' in section
    assert 'class="over" style="width: ' in section


@pytest.fixture
def small_limits(command, real_checker):
    """In the worker, a megabyte of inputs counts as too large to read at once."""
    pool, task = real_checker.pool, "planted:set_size_of_large_inputs"
    before = pool.ask(task, {"size": 2**20})
    yield
    pool.ask(task, {"size": before})


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed, None])
def test_inputs_that_are_read_by_batch_give_the_same_figures(against, files, small_limits, save):
    """Fortran order, and another dtype than the model's."""
    rows = np.load(files / "samples.npz")["image"]
    many = np.asfortranarray(np.tile(rows.astype("float64"), (30, 1, 1, 1)))
    path = Path("many.npz" if save else "many.npy").resolve()
    save(path, image=many) if save else np.save(path, many)
    few, all_of_them = (against("good.onnx", inputs=each)[2] for each in ("samples.npz", path))
    assert all_of_them.status == "pass" and all_of_them.fitness.rows == 3000
    assert all_of_them.fitness.outputs[0].sqnr == pytest.approx(
        few.fitness.outputs[0].sqnr, abs=0.1
    )


@pytest.mark.parametrize("name", ["good.tflite", "good.onnx", "operators.onnx"])
def test_inspect_shows_scales_and_zero_points(command, files, name):
    nodes = json.loads(command("inspect", files / name, "--json")[1])["nodes"]
    first = next(node["scales"][0] for node in nodes if any(node.get("scales", ())))
    assert first == {"scale": [1.0], "zero_point": [-128.0], "axis": None}
    weights = [each for node in nodes for each in node.get("weight_scales", {}).values()]
    assert {8, 32, 4} <= {len(each["scale"]) for each in weights}
    assert "1, zero -128" in command("inspect", files / name)[1]


@pytest.mark.parametrize("name", ["dynamic.onnx", "affine.mlpackage"])
def test_inspect_shows_the_scales_of_weights_alone(command, files, name):
    heading, *rows = command("inspect", files / name)[1].splitlines()
    assert "weight_scales" in heading and " scales" not in heading
    assert sum(", zero " in row for row in rows) == 3
    assert "scales" not in command("inspect", files / "float.onnx")[1]
