"""What the processes of one run tell each other, through files in a folder."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path

import msgspec

from scripts.mutants.mutant import Mutant, catalogue
from scripts.mutants.trials import Fate, Trial


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def plan(self, mutants: list[Mutant]) -> None:
        plan = {"names": [m.name for m in mutants], "aside": any(m.aside for m in mutants)}
        (self.path / "plan.json").write_text(json.dumps(plan))

    def mutants(self) -> list[Mutant]:
        plan = json.loads((self.path / "plan.json").read_text())
        return [catalogue(plan["aside"])[name] for name in plan["names"]]

    @property
    def notes(self) -> Path:
        """Where this process's worker notes the conditions that were met."""
        return self._own("notes")

    def is_caught(self, mutant: Mutant) -> bool:
        return (self.path / f"{mutant.name}.caught").exists()

    def add(self, trial: Trial) -> None:
        with self._own("trials").open("ab") as file:
            file.write(msgspec.json.encode(trial) + b"\n")
        if trial.fate is Fate.CAUGHT:
            (self.path / f"{trial.mutant}.caught").touch()

    def trials(self) -> list[Trial]:
        return [msgspec.json.decode(line, type=Trial) for line in self._lines("trials")]

    def count_check(self, route: str) -> None:
        with self._own("checks").open("a") as file:
            file.write(f"{route}\n")

    def checks(self) -> list[str]:
        """The route of each check that ran without a mutant."""
        return self._lines("checks")

    def _own(self, kind: str) -> Path:
        return self.path / f"{os.getpid()}.{kind}"

    def _lines(self, kind: str) -> list[str]:
        files = sorted(self.path.glob(f"*.{kind}"))
        return [line for file in files for line in file.read_text("utf-8").split("\n") if line]
