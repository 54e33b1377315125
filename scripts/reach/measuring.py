"""Checks each sample alone on each converter, and keeps what it reached there."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from fixtures.sweep_sets import MEASURED
from kconform.checking.checker import Checked, Checker
from kconform.checking.lanes import Lanes, Task
from kconform.core.backend import Framework
from kconform.core.case import Case
from kconform.core.finding import LABELS
from kconform.core.options import frozen
from kconform.core.route import Check
from kconform.processes.capacity import capacity
from kconform.routes import ROUTES
from scripts.mutants.mutant import Mutant
from scripts.mutants.trials import Bench, Fate


class Reach(msgspec.Struct):
    """One sample on one route."""

    #: The number of ops in its trace, which stands for its cost.
    ops: int = 0
    features: list[str] = []
    #: Whether it shows a known fault.
    faulty: bool = False


def reach_of(case: Case, route: str, folder: Path) -> Reach:
    """Return a measurement, without the mutants that the sample was seen not to catch."""
    reach = msgspec.json.decode(_path(case, route, folder).read_bytes(), type=Reach)

    def misses(feature: str) -> bool:
        path = folder / f"{case.name}-{feature.removeprefix('mutant ')}.fate"
        return path.exists() and path.read_text() != Fate.CAUGHT

    reach.features = [f for f in reach.features if not (f.startswith("mutant ") and misses(f))]
    return reach


def _path(case: Case, route: str, folder: Path) -> Path:
    return folder / f"{case.name}-{route}.json"


def measure(checker: Checker, cases: Sequence[Case], folder: Path) -> None:
    """Write a file for each case and route that the folder lacks."""
    tasks = [
        Task(case.name, partial(_measure, case=case, name=route, path=path))
        for case in dict.fromkeys(cases)
        for route in MEASURED
        if not (path := _path(case, route, folder)).exists()
    ]
    with contextlib.closing(Lanes(checker, capacity())) as lanes:
        for done, (_, result) in enumerate(lanes.run(tasks, Framework()) if tasks else (), 1):
            for finding in (each for each in result.verdict.new if each.kind not in LABELS):
                print(f"new finding in {result.case} on {result.route}: {finding.detail}")
            if done % 500 == 0:
                print(f"{done} of {len(tasks)} checks", flush=True)


def _measure(checker: Checker, case: Case, name: str, path: Path) -> Checked:
    route, notes = ROUTES[name], path.with_suffix(".notes")
    options = frozen({"reach_route": name, "reach_notes": str(notes)})
    watched = replace(route, driver=f"{__package__}.driver:drive", options=options)
    check = Check(case, watched, checker.default_device(route))
    result = checker.result(check, checker.pool.run(check).verdict)
    if any(finding.kind not in LABELS for finding in result.verdict.findings):
        result = checker.check(case, route)
    faults = [finding for finding in result.verdict.findings if finding.kind not in LABELS]
    known = bool(faults) and not result.verdict.new
    reach = Reach(**(json.loads(notes.read_bytes()) if notes.exists() else {}), faulty=known)
    notes.unlink(missing_ok=True)
    path.write_bytes(msgspec.json.encode(reach))
    return result


def catches(checker: Checker, case: Case, mutant: Mutant, folder: Path) -> bool:
    """Return whether a sample that meets a mutant's condition also goes red with it."""
    path = folder / f"{case.name}-{mutant.name}.fate"
    if not path.exists():
        route = ROUTES[mutant.route]
        bench = Bench(checker, case, route, checker.default_device(route), folder / "notes")
        path.write_text(bench.trial(mutant, bench.watch([mutant])).fate)
    return path.read_text() == Fate.CAUGHT
