"""`kconform check` on saved models, inputs and artifacts, as people have them."""

import json
import pickle
import shutil
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest

from kconform.checking.explain.verification import ScriptRun
from kconform.own_model.files import arrays, formats

pytestmark = pytest.mark.xdist_group("files")


def results(folder="reports/latest"):
    with open(f"{folder}/results.jsonl") as lines:
        return [{**json.loads(line), "case": None} for line in lines]


@pytest.fixture
def check(command):
    return lambda *args: command("check", *args, "--no-repro")


def test_a_model_gives_one_result_however_its_file_is_named(check, samples, tmp_path):
    def outcome(path):
        assert check(path, "--route=onnx")[0] == 0
        return results()

    clean = outcome(samples / "dense.keras")
    copies = {"MODEL.KERAS": "dense.keras", "größe 1": "dense.keras", "really_h5.keras": "dense.h5"}
    for name, source in copies.items():
        assert outcome(shutil.copy(samples / source, tmp_path / name)) == clean
    zipfile.ZipFile(samples / "dense.keras").extractall(tmp_path / "unzipped.keras")
    assert outcome(tmp_path / "unzipped.keras") == clean


@pytest.mark.parametrize("name", ["old.h5", "old.keras", "old_saved_model"])
def test_keras_2_files_open(check, samples, name):
    assert check(samples / name, "--route=concrete")[0] == 0


@pytest.mark.parametrize(
    ("name", "clean"),
    [("early.keras", "rnn.keras"), ("windows.keras", "old.keras"), ("no_metadata", "old.keras")],
)
def test_a_file_of_an_older_keras_gives_the_result_of_a_clean_one(check, samples, name, clean):
    def outcome(path):
        assert check(path, "--route=onnx")[0] == 0
        return results()

    assert outcome(samples / name) == outcome(samples / clean)


def test_a_saved_model_writes_files_only_when_it_is_allowed(check, samples):
    assert check(samples / "writer", "--route=concrete")[0] == 2
    assert not (samples / "written").exists()
    assert check(samples / "writer", "--route=concrete", "--allow-code")[0] == 0
    assert (samples / "written").exists()


def test_inputs_give_one_result_however_they_are_stored(check, samples, tmp_path):
    def outcome(name):
        assert check(samples / "dense.keras", "--route=onnx", "--inputs", name)[0] == 0
        return results()

    row = np.linspace(-9, 9, 10, dtype="float32")
    np.savez("clean.npz", x=row[None])
    np.savez_compressed("lone.npz", row[None].astype("float64"))
    np.save("one sample.npy", row)
    shutil.copy("clean.npz", "INPUTS")
    clean = outcome("clean.npz")
    assert [outcome(name) for name in ("lone.npz", "one sample.npy", "INPUTS")] == [clean] * 3
    assert check(samples / "dense.keras", "--route=onnx")[0] == 0
    assert results() != clean


def cut_short(source, target):
    data = source.read_bytes()
    target.write_bytes(data[: len(data) // 2])


@pytest.fixture
def bad_files(samples, tmp_path):
    for name in ("dense.keras", "dense.h5", "dense.onnx", "dense.tflite"):
        cut_short(samples / name, tmp_path / f"half_{name}")
    (tmp_path / "empty.keras").touch()
    (tmp_path / "lfs.keras").write_text(
        "version https://git-lfs.github.com/spec/v1\noid sha256:0\n"
    )
    (tmp_path / "page.keras").write_text("<html>Not found</html>")
    (tmp_path / "model.pkl").write_bytes(pickle.dumps([1]))
    with h5py.File(tmp_path / "w.weights.h5", "w") as file:
        file["layers/dense/vars/0"] = np.ones(2)
    np.savez(tmp_path / "names.npz", image=np.ones((1, 10)), label=np.ones(1))
    np.savez(tmp_path / "shape.npz", x=np.ones((1, 11)))
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    (tmp_path / "cat.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    (tmp_path / "rows.csv").write_text("1,2,3\n")
    cut_short(tmp_path / "shape.npz", tmp_path / "half.npz")
    shutil.copy(samples / "external.onnx", tmp_path / "lonely.onnx")


@pytest.mark.parametrize(
    ("args", "cause", "fix"),
    [
        ("w.weights.h5", "holds only weights", "model.save()"),
        ("@dense.onnx", "an ONNX model, exported", "--against"),
        ("@dense.tflite", "a LiteRT model, exported", "--against"),
        ("@exported", "a SavedModel, exported", "--against"),
        ("half_dense.keras", "truncated", "again"),
        ("half_dense.h5", "truncated", "again"),
        ("empty.keras", "is empty", "again"),
        ("lfs.keras", "Git LFS pointer", "git lfs pull"),
        ("page.keras", "is text", "again"),
        ("model.pkl", "is a pickle", ".keras"),
        ("@custom.keras", "needs 'Doubler'", "--custom"),
        ("@custom.h5", "needs 'Doubler'", "--custom"),
        ("@custom.keras --custom absent.py", "no such file", ".py file"),
        ("@lambda.keras", "carries code", "--allow-code"),
        ("@lambda.h5", "carries code", "--allow-code"),
        ("@old_lambda", "carries code", "--allow-code"),
        (
            "@dense.keras --inputs names.npz",
            "gives ['image', 'label'], but the model takes ['x']",
            "names.npz:KEY",
        ),
        ("@dense.keras --inputs shape.npz", "shape (1, 11)", "takes (None, 10)"),
        ("@dense.keras --inputs objects.npy", "pickled objects", "np.savez"),
        ("@gone.keras", "Keras 3.2 saved it", "--python"),
        ("@no_metadata_lambda", "carries code", "--allow-code"),
        ("@writer", "the op WriteFile", "--allow-code"),
        ("@dense.keras --against @writer", "the op WriteFile", "--allow-code"),
        ("@dense.keras --inputs .", "gives one input of images", "takes {'x': (None, 10)}"),
        ("@dense.keras --inputs names.npz:x", "has no array 'x'", "it has ['image', 'label']"),
        ("@dense.keras --range y=0:1", "--range must name", "['x']"),
        ("@dense.keras --inputs cat.png", "is an image", "np.savez"),
        ("@dense.keras --inputs rows.csv", "gives 'x' 3 columns", "takes (None, 10)"),
        ("@dense.keras --inputs half.npz", "truncated", "again"),
        ("@dense.keras --shape 1,11", "--shape gives", "takes (None, 10)"),
        ("@dense.keras --against half_dense.onnx", "truncated", "again"),
        ("@dense.keras --against half_dense.tflite", "truncated", "again"),
        ("@dense.keras --against lonely.onnx", "external.data, which is missing", "put it there"),
        ("@dense.keras --against @dense.h5", "an HDF5 file", "--against takes"),
    ],
)
def test_a_bad_file_gets_one_line_with_cause_and_fix(check, samples, bad_files, args, cause, fix):
    code, out, err = check(*(arg.replace("@", f"{samples}/") for arg in args.split()))
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert fix in err


def test_what_is_too_large_is_refused_unread(check, samples, tmp_path):
    shutil.copy(samples / "dense.h5", "huge.h5")
    with open("huge.h5", "r+b") as file:
        file.truncate(formats.MOST_BYTES + 1)
    assert "the limit is 2 GiB" in check("huge.h5")[2]
    np.lib.format.open_memmap("huge.npy", "w+", "uint8", (arrays.MOST_BYTES + 1,))
    assert (
        "the limit for inputs is 16 GiB" in check(samples / "dense.keras", "--inputs=huge.npy")[2]
    )


@pytest.mark.parametrize("name", ["many.npy", "many.npz"])
def test_inputs_may_be_larger_than_a_model(tmp_path, monkeypatch, name):
    monkeypatch.setattr(formats, "MOST_BYTES", 1000)
    (np.save if name.endswith("y") else np.savez)(tmp_path / name, np.zeros(1000))
    assert arrays.checked_samples(tmp_path / name, None) == str(tmp_path / name)


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_code_runs_when_the_user_says_so(check, samples, suffix):
    route = "--route=concrete"
    assert check(samples / f"custom{suffix}", route, "--custom", samples / "own_layers.py")[0] == 0
    assert check(samples / f"lambda{suffix}", route, "--allow-code")[0] == 0


def test_a_function_of_another_name(check, write_case):
    path = write_case(
        "def net():\n    return keras.Sequential([keras.Input((2,)), layers.Dense(1)])"
    )
    assert check(f"{path}:net", "--route=concrete")[0] == 0
    assert "does not define absent()" in check(f"{path}:absent")[2]


def test_a_dynamic_dimension_can_be_set(check, write_case):
    path = write_case("""
        def build():
            x = keras.Input((5, 2), name="x")
            return keras.Model(x, {"y": layers.GRU(2)(x)})
    """)
    assert check(path, "--route=litert")[0] == 1
    assert check(path, "--route=litert", "--shape=x=1,5,2")[0] == 0


def test_an_untrained_model_is_inconclusive_until_it_gets_weights(check, write_case):
    path = write_case("""
        def build():
            x = keras.Input((3,))
            return keras.Model(x, layers.Dense(2, "softmax", kernel_initializer="zeros")(x))
    """)
    code, out, _ = check(path, "--route=onnx")
    assert code == 2
    assert "--random-weights" in out
    assert check(path, "--route=onnx", "--random-weights")[0] == 0


def test_inputs_suit_the_model(check, write_case):
    """The model's own layer refuses inputs that would test little."""
    path = write_case("""
        class Expects(layers.Layer):
            def call(self, ids, image):
                if tf.executing_eagerly() and not hasattr(self, "seen"):
                    self.seen = True
                    assert np.max(ids) == 4999 and np.min(ids) == 0 and len(np.unique(ids)) > 10
                    assert 0.9 < np.max(image) <= 1 and 0 <= np.min(image) < 0.1
                return image
        def build():
            ids, image = keras.Input((None,), dtype="int32"), keras.Input((None, None, 3))
            scaled = Expects()(ids, layers.Rescaling(1 / 255)(image))
            return keras.Model([ids, image], [layers.Embedding(5000, 2)(ids), scaled])
    """)
    code, out, _ = check(path, "--route=concrete")
    assert code == 0, out


@pytest.mark.parametrize(
    "name",
    [
        "dense.onnx",
        "external.onnx",
        "one_row.onnx",
        "dense.tflite",
        "dense.mlpackage",
        "exported",
        "dense.xml",
    ],
)
def test_an_artifact_is_judged_against_its_model(check, samples, name):
    ignore = ["--ignore=names"] * name.endswith("mlpackage")
    code, out, _ = check(samples / "dense.keras", "--against", samples / name, *ignore)
    assert code == 0, out
    assert check(samples / "other_weights.keras", "--against", samples / name, *ignore)[0] == 1


def test_one_altered_weight_is_caught_whatever_the_file_is_called(check, samples, onnx):
    proto = onnx.load(samples / "dense.onnx")
    [bias] = [tensor for tensor in proto.graph.initializer if list(tensor.dims) == [5]]
    bias.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(bias) * 1.01, bias.name))
    with open("ALTERED", "wb") as file:
        file.write(proto.SerializeToString())
    code, out, _ = check(samples / "dense.keras", "--against", "ALTERED")
    assert code == 1
    assert "values at compare: y[" in out


SECRET = """
def build():
    x = keras.Input((3,), name="x")
    inner = keras.Sequential([keras.Input((3,)), layers.Dense(3), layers.Activation("gelu")])
    model = keras.Model(x, {"y": layers.Dense(2)(inner(x))})
    model.set_weights([np.full(w.shape, 0.4242) for w in model.weights])
    return model
"""


def report_text(tmp_path):
    return "".join(f.read_text() for f in (tmp_path / "reports").rglob("*") if f.is_file())


def test_a_reproduction_is_cut_down_and_holds_none_of_the_users_numbers(
    command, write_case, tmp_path
):
    np.save("secret.npy", np.full((1, 3), 0.7373))
    code, out, _ = command("check", write_case(SECRET), "--route=onnx", "--inputs=secret.npy")
    assert code == 1
    assert "first diverging layer: activation (layers.Activation)" in out
    assert "reproduce (verified)" in out
    script = (tmp_path / "reports/latest/findings/onnx-exact-gelu/repro.py").read_text()
    assert "Dense" not in script
    assert not any(number in report_text(tmp_path) for number in ("4242", "7373"))


def test_a_fault_that_needs_the_originals_says_so(command, write_case, tmp_path, monkeypatch):
    monkeypatch.setattr("kconform.checking.explain.explainer.verify", lambda *args: ScriptRun(None))
    path = write_case("""
        def build():
            x = keras.Input((1,), dtype="int32", name="x")
            return keras.Model(x, {"y": Picky()(x)})
        class Picky(layers.Layer):
            def call(self, x):
                return ops.where(x * 2 == 14746, -7, 8) // 2
    """)
    np.save("secret.npy", [[7373]])
    args = ("check", path, "--route=onnx", "--inputs=secret.npy")
    assert "it needs the original weights or inputs" in command(*args)[1]
    assert "7373" not in report_text(tmp_path)
    command(*args, "--include-data")
    assert "np.array([[7373]]" in report_text(tmp_path)


def test_help_imports_no_library():
    script = "import sys, kconform.cli; print({'numpy', 'rich', 'pytest'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
