"""A toolchain that does not import is named, with what to install."""

import os
import sys

import pytest

from kconform.core.paths import CASES
from kconform.processes.failed_import import FailedImport


def advice(requirements=(), packages=("tensorflow",), **installed):
    versions = {"tensorflow": "2.22.0", "NumPy": "2.4.0"} | installed
    failure = FailedImport(
        "a:b", "Oops: no", list(packages), list(requirements), versions, "3.12.1"
    )
    return failure.advice("python")


def test_a_requirement_of_the_package_that_is_not_met_is_named():
    needs = ["protobuf>=6", "six", "old; python_version < '3.11'", "cuda; extra == 'gpu'"]
    assert advice(needs, protobuf="3.20") == (
        "tensorflow 2.22.0 does not import (Oops: no); it does not work with protobuf 3.20 and "
        "six missing, so run: python -m pip install 'protobuf>=6' six"
    )


def test_kconforms_own_bound_fills_a_gap_in_the_packages():
    assert "with numpy 2.6.0, so run: python -m pip install 'numpy<2.6," in advice(
        ["numpy>=1.26"], NumPy="2.6.0"
    )


def test_with_all_requirements_met_the_package_itself_is_damaged():
    assert advice(["numpy>=1.26"]).endswith("install --force-reinstall tensorflow==2.22.0")


def test_a_module_of_no_package_is_named_as_it_was_asked_for():
    assert advice(packages=()) == "python cannot import a:b: Oops: no"


@pytest.fixture
def broken_tensorflow(tmp_path, monkeypatch):
    (tmp_path / "tensorflow.py").write_text("raise TypeError('it is broken')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return f"does not import (TypeError: it is broken); install it again: {sys.executable} -m pip"


def test_check_says_so_in_one_line(fresh_command, broken_tensorflow):
    code, _, err = fresh_command("check", CASES / "gelu_exact.py")
    assert (code, err.count("\n")) == (2, 1) and broken_tensorflow in err


def test_the_suite_ends_at_once(fresh_suite, broken_tensorflow):
    run = fresh_suite("suites/test_pinned.py", "--route=concrete")
    assert run.code == 4 and broken_tensorflow in run.output.splitlines()[-1]
