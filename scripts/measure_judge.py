"""Measures the judge on generated models: its alarms, its doubts, and planted errors caught.

    python -m scripts.measure_judge [--quantized | --backend NAME [--black-box]] [--route R]
        [--models N] SEED...

Each seed gives 10 models for each generated test, on the quick profile's routes. With --quantized
it gives 20 for each such test of suites/test_quantization.py, on the routes that quantize.
With --black-box, no model on JAX or torch takes its allowance from TensorFlow's trace.
A seed whose report is in reports/judge/ already is not run again. Whether an alarm is false takes
triage, so every new finding is listed.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from kconform.backends import BACKENDS
from kconform.core.backend import BLACK_BOX_VARIABLE, DEFAULT_BACKEND
from kconform.core.finding import SILENT, Kind
from kconform.core.options import count
from kconform.core.paths import ROOT
from kconform.core.result import Result, Status
from kconform.processes.probe import probe
from kconform.report.reading import read_report
from kconform.routes import ROUTES, routes_of
from scripts.survey import MODELS_VARIABLE, PLANTED, SPOILED, is_planted

_QUANTIZED = [
    *("--rounds=2", "-k", "round", "suites/test_quantization.py"),
    *(f"--route={route.name}" for route in routes_of() if route.quantize),
]


def _plain(backend: str, named: Sequence[str]) -> list[str]:
    """Return the arguments for the float routes, without those whose packages are absent."""
    installed = probe().versions.keys()
    usual = (r for r in routes_of(backend) if r.quick and not (r.writes or r.quantize))
    routes = [*named, PLANTED] if named else [r.name for r in usual if {*r.needs} <= installed]
    selection = ["--rounds=1", "-k", "round0 and not quantized", f"--backend={backend}"]
    return [*selection, *(f"--route={name}" for name in routes)]


def survey(name: str, seed: int, arguments: Sequence[str]) -> list[Result]:
    folder = ROOT / "reports" / "judge" / name
    if not (Path(folder, "run.json").exists() and read_report(folder).run["complete"]):
        command = [sys.executable, "-m", "pytest", "-p", "scripts.survey", "-n", "auto", "-q"]
        command += ["--profile=full", "--no-repro", f"--seed={seed}", *arguments]
        path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
        environment = os.environ | {"PYTHONPATH": path}
        done = subprocess.run([*command, f"--report-dir={folder}"], cwd=ROOT, env=environment)
        # A new finding fails its test, and is listed at the end.
        if done.returncode != pytest.ExitCode.TESTS_FAILED:
            done.check_returncode()
    return read_report(folder).results


def figures(name: str, results: Sequence[Result]) -> str:
    values = Counter(result.verdict.aspects.get(Kind.VALUES) for result in results)
    judged = values[Status.PASS] + values[Status.FAIL]
    doubted = values[Status.INCONCLUSIVE] / (judged + values[Status.INCONCLUSIVE])
    return f"{name}: {judged} value-judged checks, {doubted:.1%} inconclusive"


def caught(name: str, planted: Sequence[Result]) -> str:
    judged = [r.verdict.aspects[Kind.VALUES] for r in planted if Kind.VALUES in r.verdict.aspects]
    found = judged.count(Status.FAIL)
    return f"{name}: caught in {found} of {len(judged)} ({found / max(len(judged), 1):.1%})"


def _in_floats(real: Sequence[Result], planted: Sequence[Result]) -> Iterator[str]:
    yield figures("all routes", real)
    yield figures("converters only", [result for result in real if ROUTES[result.route].needs])
    yield caught("planted 0.1% error", planted)


def _quantized(real: Sequence[Result], planted: Sequence[Result]) -> Iterator[str]:
    """A fault counts if it changes an output of a file that had no wrong values before."""
    real = [result for result in real if not result.verdict.nothing_quantized]
    sound = [r for r in real if not any(f.known and f.kind in SILENT for f in r.verdict.findings)]
    yield figures("sound files", sound)
    for route in dict.fromkeys(result.route for result in sound):
        yield figures(f"  {route}", [result for result in sound if result.route == route])
    right = {
        (r.case, r.route)
        for r in sound
        if r.device == "cpu" and r.verdict.aspects.get(Kind.VALUES) not in (None, Status.FAIL)
    }
    planted = [result for result in planted if (result.case, SPOILED[result.route]) in right]
    yield caught("planted faults", planted)
    for name, route in SPOILED.items():
        yield caught(f"  {route}", [result for result in planted if result.route == name])
    for fault in sorted({note for r in planted for note in r.verdict.notes if " " not in note}):
        yield caught(f"  {fault}", [result for result in planted if fault in result.verdict.notes])


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the judge on generated models.")
    parser.add_argument("--quantized", action="store_true", help="on the routes that quantize")
    parser.add_argument("--backend", choices=list(BACKENDS), default=DEFAULT_BACKEND)
    parser.add_argument("--black-box", action="store_true", help="measure without a trace")
    parser.add_argument("--route", action="append", default=[], help="only these; repeatable")
    parser.add_argument("--models", type=count, metavar="N", help="only the first N of each test")
    parser.add_argument("seeds", type=int, nargs="+", metavar="SEED")
    given = parser.parse_args()
    traces = BACKENDS[given.backend].traces
    if (given.black_box and traces) or (given.quantized and (given.route or not traces)):
        parser.error("--black-box is for JAX and torch, and --quantized takes no other option")
    os.environ[BLACK_BOX_VARIABLE] = str(int(given.black_box))
    words = [] if traces else [given.backend]
    if given.black_box:
        words.append("black-box")
    words += given.route
    if given.models:
        os.environ[MODELS_VARIABLE] = str(given.models)
        words.append(f"first-{given.models}")
    prefix, arguments = "".join(f"{word}-" for word in words), _plain(given.backend, given.route)
    if given.quantized:
        prefix, arguments = f"quantized-{prefix}", _QUANTIZED
    results = [r for seed in given.seeds for r in survey(f"{prefix}{seed}", seed, arguments)]
    real = [result for result in results if not is_planted(result.route)]
    planted = [result for result in results if is_planted(result.route)]
    print(f"{len({result.case for result in real})} models, {len(real)} checks")
    print(*(_quantized if given.quantized else _in_floats)(real, planted), sep="\n")
    for result in real:
        for finding in result.verdict.new:
            print(f"new: {result.case} {result.route}/{result.device}: {finding.detail[:160]}")


if __name__ == "__main__":
    main()
