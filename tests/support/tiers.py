"""A pytest plugin that puts each of kconform's own tests into one of two tiers.

A test is in the tier `toolchains` if it has that mark or a fixture that needs a toolchain. Any
other is in `unit`, and the processes that it starts cannot import one.
"""

import ast
import os
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
TOOLCHAINS = {"ai_edge_litert", "coremltools", "keras", "onnx", "onnxruntime", "openvino"}
TOOLCHAINS |= {"tensorflow", "tensorflow_federated", "tf2onnx", "tf_keras", "jax", "torch"}
#: Every other fixture that needs a toolchain uses one of these.
FIXTURES = {"real_checker", "onnx"}
MARKS = {
    "unit": "needs no toolchain",
    "toolchains": "needs a real toolchain",
    "new_interpreter": "verifies reproductions as users' runs do, and not in a forked worker",
}


def pytest_configure(config):
    for name, meaning in MARKS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


def pytest_ignore_collect(collection_path, config):
    """A module that is marked as a whole may import a toolchain, so `-m unit` must not load it."""
    if config.option.markexpr != "unit" or not collection_path.match("test_*.py"):
        return None
    lines = map(ast.unparse, ast.parse(collection_path.read_bytes()).body)
    marks = (line for line in lines if line.startswith("pytestmark"))
    return any("mark.toolchains" in line for line in marks) or None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in (item for item in items if item.path.is_relative_to(TESTS)):
        real = item.get_closest_marker("toolchains") or FIXTURES.intersection(item.fixturenames)
        item.add_marker("toolchains" if real else "unit")


@pytest.fixture(scope="session")
def refusing_modules(tmp_path_factory):
    folder = tmp_path_factory.mktemp("no toolchains")
    for name in TOOLCHAINS:
        (folder / f"{name}.py").write_text("raise ImportError('a unit test imported a toolchain')")
    return folder


@pytest.fixture(autouse=True)
def unit_tests_import_no_toolchain(request, refusing_modules, monkeypatch):
    if not request.node.get_closest_marker("unit"):
        yield
        return
    monkeypatch.setenv("PYTHONPATH", str(refusing_modules), prepend=os.pathsep)
    before = TOOLCHAINS.intersection(sys.modules)
    yield
    allowed = set() if request.config.option.markexpr == "unit" else before
    assert TOOLCHAINS.intersection(sys.modules) <= allowed, "mark this test `toolchains`"
