"""A toolchain is one folder and one line."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kconform.core.paths import CASES, PACKAGE, ROOT
from python_path import python_path


@pytest.mark.toolchains
def test_a_toy_toolchain_gets_options_blame_scripts_and_its_tracker(tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "src" / "kconform")
    (tmp_path / "fixtures").symlink_to(ROOT / "fixtures")
    toy = Path(__file__).parents[1] / "support" / "toy_toolchain"
    shutil.copytree(toy, package / "toolchains" / "toy")
    listing = package / "toolchains" / "__init__.py"
    listing.write_text(listing.read_text().replace('"tff")', '"tff", "toy")'))

    def kconform(*args):
        env = os.environ | {"PYTHONPATH": python_path(package.parent)}
        command = [sys.executable, "-m", "kconform", *args]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    done = kconform("check", CASES / "gelu_exact.py", "--route=toy", "--gain=1.5")
    assert done.returncode == 1, done.stderr
    assert "fault in: runtime, h5py" in done.stdout
    assert "reproduce (verified)" in done.stdout
    report = tmp_path / "reports" / "latest"
    assert json.loads((report / "run.json").read_text())["gain"] == 1.5
    assert json.loads((report / "results.jsonl").read_text())["options"] == {"gain": 1.5}
    assert "example/toy" in next(report.glob("findings/*/issue.md")).read_text()
