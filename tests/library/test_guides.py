"""The two guides, `check` and `export` work from the wheel, in an empty folder."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from guides import assert_shown, examples, files
from kconform.core.paths import ROOT
from python_path import python_path

pytestmark = pytest.mark.toolchains

ISSUE = "onnx-floor-divide-truncates"
LAYER = """
import keras
from keras import ops

class LeakyMemory(keras.layers.Layer):
    def __init__(self, units, **kwargs):
        super().__init__(**kwargs)
        self.units = units

    def build(self, shape):
        self.kernel = self.add_weight((shape[-1], self.units))

    def call(self, x):
        h = ops.fori_loop(0, 2, lambda i, h: ops.tanh(h) + 0.5, ops.matmul(x, self.kernel))
        return {"last": h[:, -1], "sequence": h[:, ::2]}
"""
TANH_AS_SIN = """
@tf_op("Tanh", onnx_op="Sin")
class Planted:
    @classmethod
    def version_7(cls, ctx, node, **kwargs):
        pass
"""
#: With ONNX's Mod, whose result has the divisor's sign, the division leaves nothing to round.
FLOORED = """
@tf_op("FloorDiv")
class Mended:
    @classmethod
    def version_6(cls, ctx, node, **kwargs):
        if ctx.get_dtype(node.input[0]) in [{dtypes}]:
            rest = ctx.make_node("Mod", list(node.input))
            even = ctx.make_node("Sub", [node.input[0], rest.output[0]])
            ctx.replace_input(node, node.input[0], even.output[0], 0)
        FloorDiv.version_6(ctx, node)
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """It is built from the sdist, so a file that either one lacks is missed."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-d", folder, "-t"]
    subprocess.run([*build, "sdist"], cwd=ROOT, check=True, capture_output=True)
    shutil.unpack_archive(next(folder.glob("*.tar.gz")), folder / "sdist")
    [source] = (folder / "sdist").iterdir()
    subprocess.run([*build, "wheel"], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as archive:
        archive.extractall(folder / "site-packages")
    return folder / "site-packages"


@pytest.fixture
def fork(tmp_path):
    """A checkout of tf2onnx. Calling it commits more handlers, and gives the commit."""
    folder = tmp_path / "fork"
    shutil.copytree(Path(importlib.util.find_spec("tf2onnx").origin).parent, folder / "tf2onnx")
    (folder / ".gitignore").write_text("__pycache__")
    handlers = folder / "tf2onnx" / "onnx_opset" / "math.py"
    original = handlers.read_text()

    def git(*args):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@localhost", *args]
        return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)

    def commit(more):
        handlers.write_text(original + more)
        for args in (["init"], ["add", "."], ["commit", "-m", "Change"]):
            git(*args)
        return git("rev-parse", "HEAD").stdout[:12]

    return commit


@pytest.fixture
def shell(wheel, tmp_path):
    """Runs a command in the user's folder, with the wheel's kconform and any fork."""
    clean = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    environment = clean | {"PYTHONPATH": python_path(wheel, tmp_path / "fork"), "COLUMNS": "80"}
    (folder := tmp_path / "theirs").mkdir()

    def run(program, *args):
        command = [sys.executable, *([] if program == "python" else ["-m", program]), *args]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    assert run("python", "-c", "import kconform; print(kconform.__file__)")[1].startswith(
        str(wheel)
    )
    run.folder = folder
    return run


def test_your_own_layer(shell, fork):
    page = ROOT / "docs" / "own-layer.md"
    for name, text in {**files(page), "my_layers.py": LAYER}.items():
        (shell.folder / name).write_text(text)
    [(command, shown)] = examples(page)
    code, output = shell(*command)
    assert code == 0, output
    assert_shown(shown, output)

    commit = fork(TANH_AS_SIN)
    code, output = shell("pytest", "-k", "onnx")
    assert code == 1 and f"fault in: converter, tf2onnx 1.17.0 (commit {commit} in " in output
    assert output.count("keras.Input(") == output.count(" LeakyMemory(units=") == 1, output
    script = shell.folder / re.search(r"reproduce \(verified\): python (\S+)", output)[1]
    assert "class LeakyMemory" in script.read_text() and "my_layers" not in script.read_text()


def test_your_converter(shell, fork):
    listing, writing, selecting, retiring = examples(ROOT / "docs" / "own-converter.md")
    for command, shown in (listing, writing):
        code, output = shell(*command)
        assert code == 0 and ISSUE in output, output
        assert_shown(shown, output)

    first = fork(FLOORED.format(dtypes="onnx_pb.TensorProto.INT32"))
    witness = "run", "-n0", "--route=onnx", "--issue", ISSUE, "-m", "witnesses"
    code, output = shell("kconform", *witness, "--report-dir=first")
    assert code == 0 and "fixed:" not in output, output
    assert f'only in part: {ISSUE} on onnx: it still shows with dtype = "int64"' in output
    code, output = shell("kconform", *witness, "--fixed", ISSUE, "--no-repro")
    assert code == 1 and "expected -4, got -3" in output, output

    second = fork(FLOORED.format(dtypes="onnx_pb.TensorProto.INT32, onnx_pb.TensorProto.INT64"))
    for command, shown in (retiring, selecting):
        # The drawn models would only take time.
        code, output = shell(*command, "-n0", "-k", "witness or floor_divide")
        assert code == 0, output
        assert_shown(shown, output)
    assert shell("pytest", ISSUE)[0] == 0
    [stack] = json.loads(shell("kconform", "diff", "first", "reports/latest", "--json")[1])[
        "stacks"
    ]
    [(package, change)] = stack["versions"].items()
    assert package == "tf2onnx" and first in change["old"] and second in change["new"]


def test_check_and_export(shell):
    shutil.copy(ROOT / "fixtures/cases/int_floordiv_negative.py", shell.folder / "model.py")
    code, output = shell("kconform", "check", "model.py", "--route=onnx", "--no-repro")
    assert code == 1 and f"known issue {ISSUE}" in output, output
    assert ISSUE in (shell.folder / "reports/latest/index.html").read_text(encoding="utf-8")
    code, output = shell("kconform", "export", "model.py", "model.onnx")
    assert code == 0 and "remedy corrected_floor_division" in output, output
    assert (shell.folder / "model.onnx").stat().st_size
