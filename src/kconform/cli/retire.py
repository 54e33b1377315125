"""`kconform retire`: ends the version ranges of the known issues whose witnesses now pass."""

from __future__ import annotations

import argparse
from pathlib import Path

import msgspec

from kconform.checking.known.alternatives import Fix
from kconform.checking.known.editing import set_versions
from kconform.checking.known.files import read_file
from kconform.checking.retirement import retirement
from kconform.core.errors import InputError
from kconform.core.paths import KNOWN_ISSUES, PACKAGE
from kconform.core.text import printable
from kconform.report.extent import parts_of
from kconform.report.reading import read_report


def run(options: argparse.Namespace) -> int:
    report = read_report(options.report)
    if "stacks" in report.run:
        raise InputError(f"{options.report} merges several stacks; give the report of one")
    # All are read first, so that a bad one leaves the others as they are.
    files = {path: read_file(path) for path in options.files or _own_files()}
    stack = report.run["versions"]
    keras = report.run.get("keras") or 3
    stored = [fix for part in parts_of(report.run) for fix in part.get("fixes") or ()]
    fixes = msgspec.convert(stored, list[Fix])
    any_passes = False
    for path, issues in files.items():
        decided = (
            retirement(issue, report.results, stack, keras, options.package, fixes)
            for issue in issues
        )
        passing = [each for each in decided if each]
        if changes := {each.issue.id: each.versions for each in passing if each.versions}:
            set_versions(path, changes)
        for each in passing:
            any_passes = True
            if each.versions:
                [(package, ended)] = each.versions.items()
                print(printable(f"retired {each.issue.id} in {path}: {package} {ended}"))
            else:
                print(printable(f"kept {each.issue.id}: {each.why_kept}"))
    if not any_passes:
        print(printable(f"no witness of these entries passes in {options.report}"))
    return 0


def _own_files() -> list[Path]:
    if KNOWN_ISSUES.is_relative_to(PACKAGE):
        raise InputError("name your known-issue files; kconform's own can change only in a clone")
    return sorted(KNOWN_ISSUES.glob("*.toml"))
