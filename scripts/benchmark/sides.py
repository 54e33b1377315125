"""One run of each side, with the number of checks that it made."""

from __future__ import annotations

import json
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kconform.generation.graph_case import as_case
from kconform.report.reading import read_report
from scripts.benchmark import VARIABLE, models
from scripts.benchmark.cost import Cost, measure

_HERE = Path(__file__).parent
PYTEST = (sys.executable, "-m", "pytest", "-p", "no:cacheprovider")


def kconform(count: int, args: Sequence[str], size: int = 5, whole_catalogue: bool = False) -> Cost:
    """Drawing the models, the full judge, known issues and the report are all in it."""
    wanted = json.dumps({"count": count, "size": size, "whole_catalogue": whole_catalogue})
    with tempfile.TemporaryDirectory() as folder:
        command = [*PYTEST, str(_HERE / "suite.py"), "--no-repro", f"--report-dir={folder}", *args]
        cost = measure(command, {VARIABLE: wanted}, memory=True)
        results = read_report(Path(folder)).results
    if "InternalError" in cost.output or not results:
        sys.exit(f"kconform did not check every model:\n{cost.output[-3000:]}")
    # A second device of one route is more work, but no second check for the comparison.
    return replace(cost, checks=len({(result.case, result.route) for result in results}))


def plain(count: int, whole_catalogue: bool) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        paths = []
        for case in map(as_case, models.draw(count, 5, whole_catalogue, None)):
            paths.append(Path(folder, f"{case.name}.py"))
            paths[-1].write_text(case.source, encoding="utf-8")
        cost = measure([sys.executable, str(_HERE / "plain.py"), *map(str, paths)])
    return replace(cost, checks=len(re.findall(r"(?m)^check ", cost.output)))


def nnsmith(python: str, seconds: int) -> Cost:
    """Its first run on a machine also probes its operators, and keeps the result."""
    with tempfile.TemporaryDirectory() as folder:
        settings = [
            *("model.type=tensorflow", "backend.type=tflite", "mgen.max_nodes=5", "fuzz.seed=1"),
            *(f"fuzz.time={seconds}", f"fuzz.root={folder}/found", f"hydra.run.dir={folder}/run"),
        ]
        cost = measure([python, "-m", "nnsmith.cli.fuzz", *settings])
    return replace(cost, checks=int(re.findall(r"Total (\d+) testcases", cost.output)[-1]))
