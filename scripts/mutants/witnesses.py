"""Checks that each mutant can be caught: its witness goes red with it, and only with it."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kconform.checking.checker import Checker
from kconform.checking.known.files import load_known_issues
from kconform.core.route import Conditions
from kconform.processes.probe import probe
from kconform.routes import ROUTES
from scripts.mutants.mutant import Mutant
from scripts.mutants.trials import Bench, Fate, Trial


def on_witness(checker: Checker, mutant: Mutant, notes: Path) -> Trial | None:
    """None if the witness does not meet the mutant's condition."""
    route = ROUTES[mutant.route]
    bench = Bench(checker, mutant.witness, route, checker.default_device(route), notes)
    plain = bench.watch([mutant])
    return bench.trial(mutant, plain) if plain.met(mutant) or plain.result.verdict.new else None


def check_witnesses(mutants: Sequence[Mutant], reveal: bool) -> bool:
    checker, passed = Checker(probe(), load_known_issues(), Conditions()), 0
    with contextlib.closing(checker), tempfile.TemporaryDirectory() as folder:
        for mutant in mutants:
            trial = on_witness(checker, mutant, Path(folder, "notes"))
            caught = trial is not None and trial.fate is Fate.CAUGHT
            passed += caught
            why = (trial.fate, *trial.known, trial.detail) if trial else ("condition not met",)
            line = f"{mutant.name}: {', '.join(filter(None, why))}"
            if mutant.aside and not reveal:
                line = f"a mutant of {mutant.route} that is kept aside"
            print(f"ok      {line[:140]}" if caught else f"FAILED  {line}", flush=True)
    print(f"{passed} of {len(mutants)} witnesses go red with their mutant, and only with it")
    return passed == len(mutants)
