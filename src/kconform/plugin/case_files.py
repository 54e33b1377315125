"""Reads the case files that `--case` names."""

from __future__ import annotations

import contextlib
import glob
from collections.abc import Iterable
from pathlib import Path

from kconform.core.case import Case, NoCase, load_case
from kconform.core.errors import InputError
from kconform.core.paths import CASES


def load_cases(paths: Iterable[Path]) -> list[Case]:
    """Load the cases in these files and folders.

    A report knows a case by its name, so two cases with one name are an error.
    """
    cases: dict[str, Case] = {}
    for case in (case for path in paths for case in _cases_in(path.expanduser())):
        if cases.setdefault(case.name, case).path != case.path:
            other = cases[case.name].path
            raise InputError(f"{other} and {case.path} have the same name; rename one")
        own = next(CASES.rglob(f"{glob.escape(case.name)}.py"), None)
        if own and load_case(own).source != case.source:
            raise InputError(f"{case.path} has the name of one of the suite's cases; rename it")
    return list(cases.values())


def _cases_in(path: Path) -> list[Case]:
    """Load one case file, or all in a folder. A folder's other modules are skipped."""
    if not path.is_dir():
        return [load_case(path)]
    cases = []
    for file in sorted(path.glob("[!.]*.py")):
        with contextlib.suppress(NoCase):
            cases.append(load_case(file))
    if not cases:
        raise InputError(f"{path} has no case file, which is NAME.py with a function build()")
    return cases
