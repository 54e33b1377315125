"""`kconform run`: pytest on the suite that came with this installation."""

from __future__ import annotations

from collections.abc import Sequence

import pytest

from kconform.core.paths import ROOT


def run(args: Sequence[str]) -> int:
    fixed = ["-c", str(ROOT / "pyproject.toml"), "--rootdir", str(ROOT), "-p", "no:cacheprovider"]
    given = [str(ROOT / arg) if _names_tests(arg) else arg for arg in args]
    # pytest falls back on `testpaths` only when it is started in the suite's own folder.
    suite = [] if any(map(_names_tests, args)) else [str(ROOT / "suites")]
    return int(pytest.main([*fixed, "-n", "auto", *suite, *given]))


def _names_tests(arg: str) -> bool:
    """Whether it is a part of the suite, such as suites/test_loops.py::test_control_flow."""
    return arg.startswith("suites/") and (ROOT / arg.partition("::")[0]).exists()
