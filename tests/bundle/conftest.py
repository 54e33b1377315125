import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

#: What an owner of a device installs, with what those need. TensorFlow and `onnx` are not here.
RUNTIMES = ("numpy", "onnxruntime", "ai_edge_litert", "flatbuffers", "ml_dtypes", "backports")


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    """An environment with only NumPy and two runtimes, linked from this one."""
    folder = tmp_path_factory.mktemp("runtimes")
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if path.name.partition("-")[0].partition(".")[0] in RUNTIMES:
            (packages / path.name).symlink_to(path)
    return folder / "bin" / Path(sys.executable).name


@pytest.fixture
def verify(bare_python, tmp_path):
    """`python BUNDLE/verify.py ARGS` there. Gives the exit code, and all that it printed."""

    def run(bundle, *args):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [bare_python, bundle / "verify.py", *args]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr

    return run
