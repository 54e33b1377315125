"""Measures the judge on generated models: its alarms, its doubts, and planted errors caught.

    python -m scripts.measure_judge SEED [SEED ...]

Each seed gives 10 models for each generated test, on the quick profile's routes. A seed whose
report is in reports/judge/ already is not run again. Whether an alarm is false takes triage, so
every new finding is listed.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from kconform.core.finding import Kind
from kconform.core.paths import ROOT
from kconform.core.result import Result, Status
from kconform.report.reading import read_report
from kconform.toolchains.routes import ROUTES
from scripts.survey import PLANTED


def survey(seed: int) -> list[Result]:
    folder = ROOT / "reports" / "judge" / str(seed)
    if not (Path(folder, "run.json").exists() and read_report(folder).run["complete"]):
        command = [sys.executable, "-m", "pytest", "-p", "scripts.survey", "-n", "auto", "-q"]
        command += ["--profile=full", "--rounds=1", "-k", "round0", "--no-repro", f"--seed={seed}"]
        command += [f"--route={r.name}" for r in ROUTES.values() if r.quick and not r.writes]
        path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
        environment = os.environ | {"PYTHONPATH": path}
        subprocess.run([*command, f"--report-dir={folder}"], cwd=ROOT, env=environment, check=True)
    return read_report(folder).results


def figures(name: str, results: Sequence[Result]) -> str:
    values = Counter(result.verdict.aspects.get(Kind.VALUES) for result in results)
    judged = values[Status.PASS] + values[Status.FAIL]
    doubted = values[Status.INCONCLUSIVE] / (judged + values[Status.INCONCLUSIVE])
    return f"{name}: {judged} value-judged checks, {doubted:.1%} inconclusive"


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the judge on generated models.")
    parser.add_argument("seeds", type=int, nargs="+", metavar="SEED")
    results = [result for seed in parser.parse_args().seeds for result in survey(seed)]
    real = [result for result in results if result.route != PLANTED]
    planted = [r for r in results if r.route == PLANTED and Kind.VALUES in r.verdict.aspects]
    caught = sum(result.verdict.aspects[Kind.VALUES] is Status.FAIL for result in planted)
    print(f"{len({result.case for result in real})} models, {len(real)} checks")
    print(figures("all routes", real))
    print(figures("converters only", [result for result in real if ROUTES[result.route].needs]))
    print(f"planted 0.1% error: caught in {caught} of {len(planted)} ({caught / len(planted):.1%})")
    for result in real:
        for finding in result.verdict.new:
            print(f"new: {result.case} {result.route}/{result.device}: {finding.detail[:160]}")


if __name__ == "__main__":
    main()
