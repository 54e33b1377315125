"""Regenerates reports/support.md and reports/faults/ for the pinned stack.

    python -m scripts.publish

It runs the full profile, then the silent faults' witnesses with their reproductions. With
`--from FULL WITNESSES`, it reads the reports of two such runs instead.
"""

from __future__ import annotations

import argparse
import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kconform.explain.explanation import Reproduction
from kconform.known.files import load_known_issues
from kconform.known.issue import KnownIssue
from kconform.layout import ROOT
from kconform.options import DEFAULT_TIMEOUT
from kconform.pool import Conditions, Pool
from kconform.report.directory import Report, read_report
from kconform.routes import ROUTES
from kconform.stack import probe
from scripts.support_table import support_table

FAULTS = ROOT / "reports" / "faults"
SUPPORT = ROOT / "reports" / "support.md"


def _run(folder: Path, *args: str) -> Path:
    command = [sys.executable, "-m", "pytest", "-n", "auto", "--strict-known", *args]
    if subprocess.run([*command, f"--report-dir={folder}"], cwd=ROOT).returncode:
        sys.exit("the run is not green, so nothing was published")
    return folder


def _write_faults(witnesses: Report, issues: Sequence[KnownIssue]) -> None:
    """A fault that needs other hardware keeps the script that was verified there."""
    silent = {issue.id for issue in issues if issue.silent}
    FAULTS.mkdir(exist_ok=True)
    for path in FAULTS.glob("*.py"):
        if path.stem not in silent:
            path.unlink()
    for name in sorted(silent):
        found = witnesses.explanations.get(name)
        if found and found.reproduction is Reproduction.VERIFIED:
            (FAULTS / f"{name}.py").write_text(found.script, encoding="utf-8")
        else:
            print(f"{name}: not verified here.", *(found.remarks if found else ()))


def main() -> None:
    parser = argparse.ArgumentParser(description="Regenerate the published reports.")
    parser.add_argument("--from", dest="given", nargs=2, type=Path, metavar=("FULL", "WITNESSES"))
    given = parser.parse_args().given
    every_route = [f"--route={name}" for name in ROUTES]
    with tempfile.TemporaryDirectory() as folder:
        paths = given or (
            _run(Path(folder, "full"), "--profile=full"),
            _run(Path(folder, "witnesses"), "-k", "test_witness", "--repro-known", *every_route),
        )
        full, witnesses = map(read_report, paths)
    if not full.run["complete"] or any(result.verdict.new for result in full.results):
        sys.exit("the run is incomplete or has new findings, so nothing was published")
    issues = load_known_issues()
    _write_faults(witnesses, issues)
    with contextlib.closing(Pool(probe(), Conditions(DEFAULT_TIMEOUT))) as pool:
        public = pool.ask("kconform.worker.anatomy:public_names", {})
    scripts = {path.stem for path in FAULTS.glob("*.py")}
    SUPPORT.write_text(support_table(full, issues, public, scripts), encoding="utf-8")


if __name__ == "__main__":
    main()
