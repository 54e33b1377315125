import contextlib
import functools
import importlib
import json
import os
import runpy
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from kconform.checking.checker import Checker
from kconform.checking.explain import verification
from kconform.checking.known.files import load_known_issues
from kconform.cli import main
from kconform.core.case import load_case
from kconform.core.paths import ROOT
from kconform.core.route import Conditions
from kconform.plugin.hypothesis_internals import steady_draws
from kconform.processes.pool import Pool
from kconform.processes.probe import probe
from kconform.processes.workers import SHARED_WORKERS, WorkerKind, Workers
from kconform.routes import ROUTES

SUPPORT = Path(__file__).parent / "support"
sys.path.insert(0, str(SUPPORT))
warm = importlib.import_module("warm")
tiers = importlib.import_module("tiers")
python_path = importlib.import_module("python_path").python_path
# The processes that run the tests gain from its settings too.
runpy.run_path(str(SUPPORT / "startup" / "sitecustomize.py"))

HEADER = (
    "import keras\nimport numpy as np\nimport tensorflow as tf\nfrom keras import layers, ops\n"
)


def pytest_configure(config):
    config.pluginmanager.register(tiers)


@pytest.fixture(scope="session", autouse=True)
def draws_that_no_edit_changes():
    with steady_draws():
        yield


@pytest.fixture(scope="session", autouse=True)
def planted_routes_on_path():
    """Workers import the planted routes from tests/support."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("GITHUB_STEP_SUMMARY", raising=False)
        patch.setenv("PYTHONPATH", python_path(SUPPORT, ROOT), prepend=os.pathsep)
        patch.setattr("kconform.own_model.request.probe", probe_once)
        yield


def probe_once(python=None, software_gpu=False):
    return own_stack() if python is None and not software_gpu else probe(python, software_gpu)


own_stack = functools.cache(probe)


@pytest.fixture(scope="session")
def real_checker():
    with contextlib.closing(Checker(own_stack(), load_known_issues(), Conditions(120))) as checker:
        # Now, so that the fork server gets neither a test's environment nor its folder.
        with contextlib.chdir(ROOT):
            checker.pool.start()
        yield checker


@pytest.fixture
def onnx():
    importlib.import_module("onnx.parser")
    return sys.modules["onnx"]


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


@pytest.fixture(scope="session")
def warm_python(real_checker):
    """`python ARGS` in a folder, with the toolchains imported already."""
    pool = real_checker.beside().pool
    yield functools.partial(warm.run_script, pool)
    pool.close()


@pytest.fixture
def script(warm_python, tmp_path):
    """Runs the source beside the module `case`, and gives the JSON of its last line."""

    def run(source):
        (tmp_path / "script.py").write_text(source)
        done = warm_python(tmp_path, "script.py")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run


@pytest.fixture
def warm_scripts(warm_python, monkeypatch, request):
    """Verifies reproductions in forked workers, unless the test is marked `new_interpreter`."""
    if not request.node.get_closest_marker("new_interpreter"):
        monkeypatch.setattr(verification, "_run", warm.verifying(warm_python))


@pytest.fixture
def fresh_command(tmp_path, monkeypatch, capfd):
    """`kconform ARGS` in an empty folder. Gives the exit code, the output and the errors."""
    monkeypatch.chdir(tmp_path)
    return lambda *args: (main([*map(str, args)]), *capfd.readouterr())


@pytest.fixture
def command(fresh_command, real_checker, warm_scripts, monkeypatch):
    """The same in one lane, on workers that are already running, which saves their imports."""
    monkeypatch.setattr("kconform.own_model.request.capacity", lambda each: 1)
    # Started here, so that they do not outlive this test's folder inside it.
    with contextlib.chdir(ROOT):
        real_checker.pool.ask("os:getpid", {})
    token = SHARED_WORKERS.set(real_checker.pool.workers)
    yield fresh_command
    SHARED_WORKERS.reset(token)


@pytest.fixture(scope="session")
def samples(tmp_path_factory, warm_python):
    folder = tmp_path_factory.mktemp("samples")
    done = warm_python(folder, SUPPORT / "make_samples.py")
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


@pytest.fixture(scope="session")
def lent_workers(real_checker):
    """The environment in which a run of pytest with `-p warm` uses the session's fork servers."""
    with tempfile.TemporaryDirectory() as folder:
        workers = real_checker.pool.workers
        with warm.lending(workers, Path(folder, "socket")) as environment:
            yield environment if sys.platform == "linux" else {}


@pytest.fixture
def their_pytest(warm_python, lent_workers, tmp_path):
    """Runs the source as a test of another project. Gives pytest's output."""

    def run(source):
        (tmp_path / "test_theirs.py").write_text(source)
        return warm_python(tmp_path, "-m", "pytest", "-pwarm", env=lent_workers).stdout

    return run


@dataclass
class SuiteRun:
    code: int
    output: str
    report: Path

    @property
    def results(self):
        lines = (self.report / "results.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]


def suite_runner(python, tmp_path_factory):
    def run(*args, env=None):
        report = tmp_path_factory.mktemp("report")
        clean = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        command = "-m", "pytest", "-p", "no:cacheprovider", *args, f"--report-dir={report}"
        done = python(command, clean | (env or {}))
        return SuiteRun(done.returncode, done.stdout + done.stderr, report)

    return run


@pytest.fixture
def fresh_suite(tmp_path_factory):
    """Plain pytest, in a new interpreter, as a user would start it."""

    def python(args, env):
        command = [sys.executable, *args]
        return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)

    return suite_runner(python, tmp_path_factory)


@pytest.fixture(scope="session")
def preloaded_pool():
    """Its workers have imported pytest and the plugin, and no toolchain."""
    with contextlib.closing(Pool(own_stack(), Conditions(600))) as pool:
        pool.workers.launcher(WorkerKind(3, False)).expect(["preloaded"])
        with contextlib.chdir(ROOT):
            pool.ask("os:getpid", {}, throwaway=True)
        yield pool


@pytest.fixture
def forked_suite(preloaded_pool, tmp_path_factory):
    """Pytest in a process of its own, which is forked with the plugin imported."""
    return suite_runner(functools.partial(warm.run_pytest, preloaded_pool), tmp_path_factory)


@pytest.fixture
def run_suite(forked_suite, lent_workers):
    """The same, with workers that are forked from the session's fork servers."""
    return lambda *args, env=None: forked_suite("-pwarm", *args, env=lent_workers | (env or {}))
