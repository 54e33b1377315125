"""Measures how many generated models `export` refuses, and whether a file that it writes is wrong.

    python -m scripts.measure_exports [--models 500] [--seed 1] FOLDER

Each model goes through the suite's export routes, which judge a written file on inputs that its
export never saw. FOLDER gets the models and their results. One that is there is not run again.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from kconform.checking.checker import Checker
from kconform.checking.known.files import load_known_issues
from kconform.checking.lanes import Lanes, Task
from kconform.checking.later import WRONG_LATER
from kconform.core.backend import Framework
from kconform.core.case import Case
from kconform.core.route import Conditions
from kconform.generation.graph_case import as_case
from kconform.processes.capacity import capacity
from kconform.processes.probe import probe
from kconform.routes import routes_of
from scripts.drawing import draw


def _measure(cases: Sequence[Case], folder: Path) -> None:
    """Write a file for each result that the folder lacks."""
    routes = [route for route in routes_of() if route.writes]
    paths, tasks = [], []
    for case, route in itertools.product(cases, routes):
        (folder / f"{case.name}.py").write_text(case.source, encoding="utf-8")
        if not (path := folder / f"{case.name}-{route.name}.json").exists():
            paths.append(path)
            tasks.append(Task(case.name, partial(Checker.check, case=case, route=route)))
    with (
        contextlib.closing(Checker(probe(), load_known_issues(()), Conditions())) as checker,
        contextlib.closing(Lanes(checker, capacity())) as lanes,
    ):
        for number, result in lanes.run(tasks, Framework()):
            paths[number].write_text(json.dumps(result.to_json()), encoding="utf-8")


def _outcome(result: Mapping[str, Any]) -> str:
    if WRONG_LATER in result["notes"]:
        return "wrong"
    findings = (*result["findings"], *result.get("behind", ()))
    if any(finding.get("searched") for finding in findings):
        return "refused by the search"
    return {"pass": "written", "fail": "refused"}.get(result["status"], "not judged")


def _lines(results: list[dict[str, Any]]) -> Iterator[str]:
    for route in [*dict.fromkeys(result["route"] for result in results), None]:
        counts = Counter(_outcome(each) for each in results if route in (None, each["route"]))
        shares = (f"{n} {word} ({n / counts.total():.1%})" for word, n in counts.most_common())
        yield f"{route or 'all'}: {', '.join(shares)}"
    for result in results:
        for finding in (each for each in result["findings"] if not each["known"]):
            yield f"{_outcome(result)}: {result['case']} {result['route']}: {finding['detail']}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure export on generated models.")
    parser.add_argument("--models", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    asked = parser.parse_args()
    asked.folder.mkdir(parents=True, exist_ok=True)
    cases = [as_case(graph) for graph in draw(asked.models, asked.seed)]
    _measure(cases, asked.folder)
    paths = (path for case in cases for path in sorted(asked.folder.glob(f"{case.name}-*.json")))
    results = [json.loads(path.read_bytes()) for path in paths]
    print(f"{len(cases)} models", *_lines(results), sep="\n")


if __name__ == "__main__":
    main()
