import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

SUPPORT = Path(__file__).parents[1] / "support"


@dataclass
class Repo:
    """Another project's folder, in which pytest runs with kconform's plugin."""

    folder: Path
    run: object

    def write(self, **sources):
        for name, source in sources.items():
            path = self.folder / f"{name.replace('__in__', '/')}.py"
            path.parent.mkdir(exist_ok=True)
            path.write_text(textwrap.dedent(source))

    def pytest(self, *args, **env):
        done = self.run("-m", "pytest", "-pkconform.plugin", *args, env=env)
        return done.returncode, done.stdout + done.stderr

    @property
    def results(self):
        lines = (self.folder / "reports/latest/results.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]


@pytest.fixture
def repo(tmp_path, warm_python, lent_workers):
    """With real toolchains, which are imported already."""

    def run(*args, env):
        with_support = {"PYTHONPATH": str(SUPPORT)} | lent_workers | env
        return warm_python(tmp_path, *args, "-pwarm", "-pno:cacheprovider", env=with_support)

    return Repo(tmp_path, run)


@pytest.fixture
def repo_without_toolchains(tmp_path):
    """With the stand-in of standin.py, in a process of its own."""

    def run(*args, env):
        clean = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        command = [sys.executable, *args, "-pstandin", "--kconform-no-repro"]
        return subprocess.run(
            command, cwd=tmp_path, env=clean | env, capture_output=True, text=True
        )

    return Repo(tmp_path, run)
