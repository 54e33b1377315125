"""Regenerates the support tables in reports/, and reports/faults/, for the pinned stack.

    python -m scripts.publish

It runs the full profile, on the CPU and on the GPU back ends in software, then the silent faults'
witnesses with their reproductions, which takes the extra `micro`. With `--from FULL GPU
WITNESSES...`, it reads the reports of such runs instead. Routes that listen run in a stack of their
own, whose report can be a further WITNESSES.

    python -m scripts.publish --stacks [DIR...]

writes only reports/stacks.md, by default from the reports that `tox` left.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kconform.checking.explain.explanation import Reproduction
from kconform.checking.known.files import load_known_issues
from kconform.checking.known.issue import KnownIssue
from kconform.core.errors import InputError
from kconform.core.paths import ROOT
from kconform.report.extent import shortfalls
from kconform.report.merging import merge
from kconform.report.reading import RunReport, read_report
from kconform.report.stacks import read_stacks
from kconform.routes import routes_of
from scripts.environments import usual_environments
from scripts.stack_table import stack_table
from scripts.support_table import GPUS, dtype_tables, support_table

FAULTS = ROOT / "reports" / "faults"
SUPPORT = ROOT / "reports" / "support.md"
SUPPORT_DTYPES = ROOT / "reports" / "support-dtypes.md"
STACKS = ROOT / "reports" / "stacks.md"


def _run(folder: Path, *args: str) -> Path:
    command = [sys.executable, "-m", "pytest", "-n", "auto", "--strict-known", *args]
    if subprocess.run([*command, f"--report-dir={folder}"], cwd=ROOT).returncode:
        sys.exit("the run is not green, so nothing was published")
    return folder


def _write_faults(witnesses: Sequence[RunReport], issues: Sequence[KnownIssue]) -> None:
    """A fault that needs other hardware or another stack keeps the script verified there."""
    silent = {issue.id for issue in issues if issue.silent}
    FAULTS.mkdir(exist_ok=True)
    for path in FAULTS.glob("*.py"):
        if path.stem not in silent:
            path.unlink()
    for name in sorted(silent):
        found = [each.explanations[name] for each in witnesses if name in each.explanations]
        if verified := [each for each in found if each.reproduction is Reproduction.VERIFIED]:
            (FAULTS / f"{name}.py").write_text(verified[0].script, encoding="utf-8")
        else:
            print(f"{name}: not verified here.", *(r for each in found for r in each.remarks))


def _require_green(name: str, report: RunReport) -> None:
    problems = shortfalls(report.run)
    if any(result.verdict.new for result in report.results):
        problems.append("has new findings")
    if problems:
        raise InputError(f"{name} {' and '.join(problems)}")


def _publish_support(given: Sequence[Path] | None) -> None:
    every_route = [f"--route={r.name}" for r in routes_of() if not (r.listens or r.writes)]
    on_gpus = [f"--{flag}" for r, d in GPUS for flag in (f"route={r}", f"device={d}")]
    scripted = ["-k", "test_witness", "--repro-known", "--software-gpu", *every_route]
    on_micro = [
        "-k",
        "test_witness and micro-",
        "--profile=full",
        "--repro-known",
        "--device=micro",
    ]
    on_micro += (f"--route={name}" for name in ("litert", "litert_int8", "litert_16x8"))
    with tempfile.TemporaryDirectory() as folder:
        paths = given or (
            _run(Path(folder, "full"), "--profile=full"),
            _run(Path(folder, "gpu"), "--profile=full", "--software-gpu", *on_gpus),
            _run(Path(folder, "witnesses"), *scripted),
            _run(Path(folder, "micro"), *on_micro),
            _run(Path(folder, "backends"), "--backend=jax", "--backend=torch", "--repro-known"),
        )
        full, gpu, *witnesses = map(read_report, paths)
    _require_green("the full run", full)
    _require_green("the GPU run", gpu)
    issues = load_known_issues()
    _write_faults(witnesses, issues)
    scripts = {path.stem for path in FAULTS.glob("*.py")}
    others = [result for report in witnesses for result in report.results]
    SUPPORT.write_text(support_table(full, gpu, others, issues, scripts), encoding="utf-8")
    SUPPORT_DTYPES.write_text(dtype_tables(full), encoding="utf-8")


def _publish_stacks(given: Sequence[Path]) -> None:
    paths = given or [ROOT / ".tox" / name / "report" for name in usual_environments()]
    stacks = merge(stack for path in paths for stack in read_stacks(path)).stacks
    for stack in stacks:
        _require_green(stack.name, stack)
    STACKS.write_text(stack_table(stacks), encoding="utf-8")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Regenerate the published reports.")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--from", dest="given", nargs="+", type=Path, metavar=("FULL GPU", "WITNESSES"))
    add("--stacks", nargs="*", type=Path, metavar="DIR", help="write only reports/stacks.md")
    options = parser.parse_args(argv)
    if options.given and len(options.given) < 3:
        parser.error("--from takes the full run's report, the GPU's, and at least one of witnesses")
    try:
        if options.stacks is None:
            _publish_support(options.given)
        else:
            _publish_stacks(options.stacks)
    except InputError as error:
        sys.exit(f"nothing was published: {error}")


if __name__ == "__main__":
    main()
