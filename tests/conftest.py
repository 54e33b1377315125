import contextlib
import json
import os
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest

from kconform.checking.checker import Checker
from kconform.checking.known.files import load_known_issues
from kconform.cli import main
from kconform.core.case import load_case
from kconform.core.paths import ROOT
from kconform.core.route import Conditions
from kconform.processes.probe import probe
from kconform.processes.workers import SHARED_WORKERS, Workers
from kconform.toolchains.routes import ROUTES

SUPPORT = Path(__file__).parent / "support"
sys.path.insert(0, str(SUPPORT))

HEADER = (
    "import keras\nimport numpy as np\nimport tensorflow as tf\nfrom keras import layers, ops\n"
)


@pytest.fixture(scope="session", autouse=True)
def planted_routes_on_path():
    """Workers import the planted routes from tests/support."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("GITHUB_STEP_SUMMARY", raising=False)
        patch.setenv("PYTHONPATH", str(SUPPORT), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session")
def real_checker():
    with contextlib.closing(Checker(probe(), load_known_issues(), Conditions(120))) as checker:
        yield checker


@pytest.fixture
def new_workers(real_checker):
    """Makes a checker with workers of its own, forked from the session's fork servers."""
    made = []

    def make(timeout=120):
        made.append(Checker(real_checker.stack, [], Conditions(timeout)))
        made[-1].pool.workers = Workers(real_checker.stack, real_checker.pool.workers.launchers)
        return made[-1]

    yield make
    for checker in made:
        checker.pool.workers.renew()


@pytest.fixture
def fresh_command(tmp_path, monkeypatch, capfd):
    """`kconform ARGS` in an empty folder. Gives the exit code, the output and the errors."""
    monkeypatch.chdir(tmp_path)
    return lambda *args: (main([*map(str, args)]), *capfd.readouterr())


@pytest.fixture
def command(fresh_command, real_checker, monkeypatch):
    """The same in one lane, on workers that are already running, which saves their imports."""
    monkeypatch.setattr("kconform.own_model.request.capacity", lambda each: 1)
    # Started here, so that they do not outlive this test's folder inside it.
    with contextlib.chdir(ROOT):
        real_checker.pool.ask("os:getpid", {})
    token = SHARED_WORKERS.set(real_checker.pool.workers)
    yield fresh_command
    SHARED_WORKERS.reset(token)


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    script = SUPPORT / "make_samples.py"
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture
def write_case(tmp_path):
    def write(body, name="case"):
        path = tmp_path / f"{name}.py"
        path.write_text(HEADER + textwrap.dedent(body))
        return path

    return write


@pytest.fixture
def make_case(write_case):
    return lambda body: load_case(write_case(body))


@pytest.fixture
def planted():
    """A real route, under its real name, with a fault from tests/support/planted.py."""
    return lambda route, fault: replace(ROUTES[route], driver=f"planted:{route}__{fault}")


class SuiteRun:
    def __init__(self, args, report, env=None):
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *args]
        clean = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        done = subprocess.run(
            [*command, f"--report-dir={report}"],
            cwd=ROOT,
            env=clean | (env or {}),
            capture_output=True,
            text=True,
        )
        self.code, self.output, self.report = done.returncode, done.stdout + done.stderr, report

    @property
    def results(self):
        lines = (self.report / "results.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]


@pytest.fixture
def run_suite(tmp_path_factory):
    """Plain pytest, in a process of its own, as a user would start it."""
    return lambda *args, env=None: SuiteRun(args, tmp_path_factory.mktemp("report"), env)
