"""A user's bundle, verified where there is no TensorFlow."""

import json
import shutil
import subprocess

import numpy as np
import pytest

import kconform
from kconform.core.errors import InputError
from kconform.core.paths import CASES, PACKAGE
from kconform.processes.workers import SHARED_WORKERS
from kconform.report.reading import read_report

pytestmark = [pytest.mark.toolchains, pytest.mark.xdist_group("bundles")]

MODEL = """
import keras
import numpy as np


def build():
    x = keras.Input((4,), name="x")
    dense = keras.layers.Dense(3, "tanh")
    model = keras.Model(x, {"y": dense(x)})
    dense.set_weights([np.linspace(-0.9, 0.7, 12).reshape(4, 3), np.array([0.1, -0.2, 0.3])])
    return model
"""
ROWS = np.random.default_rng(0).uniform(-1, 1, (64, 4)).astype("float32")
ONNX = "models/kconform_onnx/model.onnx"


@pytest.fixture(scope="module")
def exported(real_checker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    (folder / "model.py").write_text(MODEL)
    outs = (folder / f"m.{each}" for each in ("onnx", "tflite", "xml"))
    token = SHARED_WORKERS.set(real_checker.pool.workers)
    try:
        assert kconform.export(folder / "model.py", *outs, inputs=ROWS, bundle=folder / "bundle")
    finally:
        SHARED_WORKERS.reset(token)
    return folder


@pytest.fixture
def bundle(exported, tmp_path):
    return shutil.copytree(exported / "bundle", tmp_path / "a bundle")


def with_one_wrong_weight(path, onnx):
    proto = onnx.load(path)
    [kernel] = [each for each in proto.graph.initializer if tuple(each.dims) == (4, 3)]
    weights = onnx.numpy_helper.to_array(kernel).copy()
    weights[2, 1] *= 1.001
    kernel.CopyFrom(onnx.numpy_helper.from_array(weights, kernel.name))
    return proto.SerializeToString()


def stored_inputs(bundle):
    arrays = (np.load(path) for path in bundle.glob("data/*.npz"))
    return np.concatenate([a[name].ravel() for a in arrays for name in a if "input/" in name])


def test_the_environment_has_no_framework(bare_python):
    for module in ("tensorflow", "keras", "onnx", "msgspec", "kconform"):
        assert subprocess.run([bare_python, "-Ic", f"import {module}"], stderr=-3).returncode


def test_its_files_pass_and_its_report_is_one_like_any_other(bundle, verify, command, tmp_path):
    before = sorted(bundle.rglob("*"))
    code, output = verify(bundle, "--report-dir=out")
    assert code == 0, output
    assert "skipped openvino on cpu, gpu, npu: not installed: openvino" in output
    results = read_report(tmp_path / "out").results
    places = {(each.route, each.device): each.verdict.status for each in results}
    wanted = [("kconform_onnx", "cpu"), ("kconform_litert", "cpu"), ("kconform_litert", "xnnpack")]
    assert [places[place] for place in wanted] == ["pass"] * 3
    lines = map(json.loads, (tmp_path / "out" / "results.jsonl").read_text().splitlines())
    assert all(0 < line["latency"] < 1 for line in lines if line["status"] == "pass")
    assert sorted(bundle.rglob("*")) == before
    assert command("report", "out", "--report-dir", "page")[0] == 0
    assert command("diff", "out", "page")[0] == 0


def test_one_wrong_weight_is_a_finding(bundle, verify, onnx, command, tmp_path):
    assert verify(bundle, bundle / ONNX, "--report-dir=right")[0] == 0
    (tmp_path / "other.onnx").write_bytes(wrong := with_one_wrong_weight(bundle / ONNX, onnx))
    code, output = verify(bundle, "other.onnx", "--report-dir=wrong")
    assert code == 1 and "values: y[" in output, output
    assert command("diff", "right", "wrong")[0] == 1
    (bundle / ONNX).write_bytes(wrong)
    assert verify(bundle, "--device=cpu")[0] == 1


@pytest.mark.parametrize(
    "pattern",
    ["bundle.json", "data/*.npz", ONNX, "models/*/model.tflite", "kconform/judge/values.py"],
)
def test_a_bundle_that_is_cut_short_judges_nothing(bundle, verify, pattern):
    path = next(bundle.glob(pattern))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    code, output = verify(bundle, "--device=cpu")
    assert code == 2 and "cut short" in output and "Traceback" not in output, output


def test_bad_input_is_refused(bundle, verify, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "index.html").write_text("mine")
    for arguments, words in [
        (["--report-dir=mine"], "would be overwritten"),
        (["mine/index.html"], "none of these formats"),
        (["--device=directml"], "needs Windows"),
        ([next(bundle.glob("models/*/model.xml"))], "nothing could be judged"),
    ]:
        code, output = verify(bundle, *arguments)
        assert code == 2 and words in output, output
    (bundle / ONNX).unlink()
    assert verify(bundle)[0] == 2


def test_the_code_is_the_packages_own(bundle):
    copies = list((bundle / "kconform").rglob("*.py"))
    assert bundle / "kconform" / "judge" / "values.py" in copies
    for copy in copies:
        assert copy.read_bytes() == (PACKAGE / copy.relative_to(bundle / "kconform")).read_bytes()


def test_the_data_stands_as_onnx_runners_read_it(bundle, onnx):
    from onnx.reference import ReferenceEvaluator

    folders = sorted((bundle / ONNX).parent.glob("test_data_set_*"))
    assert len(folders) > 1
    for folder in folders:
        fed, given = (onnx.load_tensor(folder / f"{side}_0.pb") for side in ("input", "output"))
        feed = {fed.name: onnx.numpy_helper.to_array(fed)}
        [actual] = ReferenceEvaluator(str(bundle / ONNX)).run([given.name], feed)
        np.testing.assert_allclose(actual, onnx.numpy_helper.to_array(given), atol=1e-3)


def test_the_users_rows_go_in_only_when_asked(exported, command, tmp_path):
    assert not np.isin(ROWS, stored_inputs(exported / "bundle")).any()
    np.save("rows.npy", ROWS)
    arguments = exported / "model.py", "--inputs=rows.npy", "--route=onnx", "--ignore=names"
    assert command("check", *arguments, "--bundle=b", "--include-data")[0] == 0
    assert np.isin(ROWS, stored_inputs(tmp_path / "b")).all()
    # The next bundle leaves nothing of this one, and all that the user has added.
    (tmp_path / "b" / "notes.txt").write_text("mine")
    assert command("check", *arguments, "--bundle=b")[0] == 0
    assert (tmp_path / "b" / "notes.txt").read_text() == "mine"
    files = [path.read_bytes() for path in (tmp_path / "b").rglob("*") if path.is_file()]
    assert not any(ROWS[0].tobytes() in file for file in files)
    assert not np.isin(ROWS, stored_inputs(tmp_path / "b")).any()


def test_a_quantized_file_is_held_to_its_own_rounding(exported, command, verify, tmp_path):
    np.save("rows.npy", ROWS)
    arguments = "m.tflite", "--inputs=rows.npy", "--quantize=int8", "--integer-only", "--bundle=b"
    code, out, _ = command("export", exported / "model.py", *arguments)
    assert code == 0, out
    code, output = verify(tmp_path / "b", "--device=cpu")
    assert code == 0, output
    # In a bundle of float files, rounding to int8 is a fault.
    assert verify(exported / "bundle", "m.tflite", "--device=cpu")[0] == 1


def test_a_check_gets_the_same_verdicts_there(command, verify, tmp_path):
    arguments = "--route=onnx", "--route=litert", "--no-repro", "--report-dir=here", "--bundle=b"
    model = CASES / "int_floordiv_negative.py"
    # Keras refuses a divisor of zero, and the fault needs a negative number.
    assert command("check", model, *arguments)[0] == 1
    assert verify(tmp_path / "b", "--device=cpu")[0] == 1
    assert command("check", model, *arguments, "--include-data")[0] == 1
    assert verify(tmp_path / "b", "--report-dir=there")[0] == 1
    here, there = (
        {
            (each.route, each.device): (
                each.verdict.aspects,
                [f.detail for f in each.verdict.findings],
            )
            for each in read_report(tmp_path / name).results
        }
        for name in ("here", "there")
    )
    assert len(here) == 3 and here.items() <= there.items()


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        kconform.check(CASES / "sequential_dense.py", bundle=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
