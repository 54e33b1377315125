"""A pytest plugin that notes each check before it starts, apart from the suite's own books."""

from __future__ import annotations

import json
import os
from pathlib import Path

from kconform.checking.checker import Checked
from kconform.core.case import Case
from kconform.core.options import frozen
from kconform.core.route import CheckKey
from kconform.generation.graph import Graph
from kconform.plugin.conformance import Conformance

FOLDER_VARIABLE = "KCONFORM_SOAK_JOURNAL"


def pytest_configure() -> None:
    journal = Path(os.environ[FOLDER_VARIABLE], str(os.getpid()))
    journal.touch()
    record = Conformance._record

    def noted(self: Conformance, case: Case, model: Graph | Case, drawn: bool) -> Checked:
        if not self.settings.budget.spent:
            check = case.family, case.name, self.route.name, self.device, self.route.options
            with journal.open("a", encoding="utf-8") as lines:
                lines.write(json.dumps(check) + "\n")
        return record(self, case, model, drawn)

    Conformance._record = noted  # type: ignore[method-assign]


def started_checks(folder: Path) -> set[CheckKey]:
    lines = (line for file in folder.iterdir() for line in file.read_text("utf-8").splitlines())
    return {CheckKey(*frozen(json.loads(line))) for line in lines}


def any_ended(folder: Path) -> bool:
    """Whether some process has gone on to a second check."""
    for file in folder.iterdir():
        with file.open("rb") as lines:
            if lines.readline() and lines.readline():
                return True
    return False


def pids(folder: Path) -> set[int]:
    """Of the controller and of xdist's processes."""
    return {int(file.name) for file in folder.iterdir()}
