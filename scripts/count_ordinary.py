"""Counts the ordinary models that meet each known issue, by which `kconform issues` sorts.

    python -m scripts.count_ordinary

They are the small examples of reports/exports.md, and generated models in float32 with ordinary
inputs. Each is checked on the main routes, on each one's default device.
"""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from dataclasses import replace
from functools import partial

import msgspec

from kconform.checking.checker import Checker
from kconform.checking.known.files import load_known_issues
from kconform.checking.known.priorities import COUNTS, Counts
from kconform.checking.lanes import Lanes, Task
from kconform.core.backend import Framework
from kconform.core.case import Case, Setup, load_case
from kconform.core.route import Conditions
from kconform.generation.graph_case import as_case
from kconform.processes.capacity import capacity
from kconform.processes.probe import probe
from kconform.routes import routes_of
from scripts.drawing import draw
from scripts.exports import models

_DRAWN = 200


def _cases() -> list[Case]:
    examples = [
        replace(load_case(path, name), name=name, setup=Setup(name, random_weights=True))
        for name, path in models().items()
        if path.stem == "examples"
    ]
    return [*examples, *(as_case(graph) for graph in draw(_DRAWN, 1) if graph.policy == "float32")]


def main() -> None:
    cases, routes = _cases(), [route for route in routes_of() if route.main]
    pairs = itertools.product(cases, routes)
    tasks = [Task(case, partial(Checker.check, case=case, route=route)) for case, route in pairs]
    meetings = set()
    with (
        contextlib.closing(Checker(probe(), load_known_issues(), Conditions())) as checker,
        contextlib.closing(Lanes(checker, capacity())) as lanes,
    ):
        for _, result in lanes.run(tasks, Framework()):
            findings = (*result.verdict.findings, *result.verdict.behind)
            meetings |= {(finding.known, result.case) for finding in findings if finding.known}
    met = Counter(issue for issue, _ in sorted(meetings))
    COUNTS.write_bytes(msgspec.json.format(msgspec.json.encode(Counts(len(cases), met))) + b"\n")
    print(f"{len(cases)} models met {len(met)} known issues")


if __name__ == "__main__":
    main()
