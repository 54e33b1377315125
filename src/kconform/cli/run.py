"""`kconform run`: pytest on the suite that came with this installation."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

import pytest

from kconform.core.paths import ROOT

_SUITES = ROOT / "suites"
_PYTEST_OPTIONS = """\
pytest's own options work too, and `pytest --help` lists them all. These are the usual ones:
  -k WORDS              only the tests whose ids have these words, as in -k softplus
  -m MARKER             only a family, as in -m slicing; --markers lists them
  -n N                  the number of processes (default: as many as fit)
  --lf                  only the tests that failed last time
  -x, -v, -q            stop at the first failure; say more; say less"""


def run(args: Sequence[str]) -> int:
    if {"-h", "--help"}.intersection(args):
        _parser().print_help()
        return 0
    fixed = ["-c", str(ROOT / "pyproject.toml"), "--rootdir", str(ROOT), "--every-core"]
    # An installation may be read-only, and the working directory's cache belongs to its own tests.
    fixed += ["-o", f"cache_dir={Path.cwd() / '.pytest_cache' / 'kconform'}"]
    tests = {arg: test for arg in args if (test := _in_the_suite(arg))}
    # pytest falls back on `testpaths` only when it is started in the suite's own folder.
    suite = [] if tests else [str(_SUITES)]
    given = (tests.get(arg, arg) for arg in args)
    return int(pytest.main([*fixed, *suite, *given], plugins=[_OnlyTheSuite()]))


def _parser() -> argparse.ArgumentParser:
    # pytest warns of a plugin that was imported before it started.
    from kconform.plugin.options import add_suite_options

    parser = argparse.ArgumentParser(
        "kconform run",
        usage="%(prog)s [OPTION ...] [TEST ...]",
        description="Run the conformance suite.",
        epilog=_PYTEST_OPTIONS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    example = "a file such as suites/test_loops.py, or the id on a FAILED line (default: all)"
    parser.add_argument("tests", nargs="*", metavar="TEST", help=example)
    add_suite_options(parser.add_argument)
    return parser


def _in_the_suite(arg: str) -> str | None:
    """Return the argument with an absolute path if it names a part of the suite, else None.

    The path may be relative to the suite's root, or to the working directory as on a FAILED line.
    """
    path, mark, test = arg.partition("::")
    # `.` and the like are more often the value of an option.
    if "suites" not in path:
        return None
    for start in (ROOT, Path.cwd()):
        whole = (start / path).resolve()
        if whole.is_relative_to(_SUITES) and whole.exists():
            return f"{whole}{mark}{test}"
    return None


class _OnlyTheSuite:
    """A plugin that refuses other paths, which only pytest can tell from options' values."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        for arg in config.args:
            if not _in_the_suite(arg):
                files = ", ".join(f"suites/{path.name}" for path in sorted(_SUITES.glob("*.py")))
                raise pytest.UsageError(f"{arg!r} is no test of the suite, which has {files}")
