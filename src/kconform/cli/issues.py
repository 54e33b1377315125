"""`kconform issues`: the known issues as a to-do list, or the files to report one of them with."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from kconform.checking.explain.as_test import as_test, test_name
from kconform.checking.known.files import issues_named, load_known_issues
from kconform.checking.known.issue import KnownIssue
from kconform.checking.known.priorities import by_priority, counts
from kconform.core.errors import InputError
from kconform.core.text import counting, printable
from kconform.processes.probe import probe
from kconform.processes.supervisor import scratch_folder
from kconform.report.ownership import finding_files
from kconform.report.reading import RunReport, is_report, read_report
from kconform.routes import ROUTES


def run(options: argparse.Namespace) -> int:
    issues = load_known_issues(options.known)
    if options.id is not None:
        [issue] = issues_named([options.id], issues)
        if options.package not in (None, issue.package):
            raise InputError(f"{issue.id} is a fault of {issue.package}, not of {options.package}")
        if options.json:
            raise InputError("--json is for the list, so leave it or the id out")
        _write_files(issue, options)
        return 0
    issues = by_priority(issue for issue in issues if options.package in (None, issue.package))
    shown = [issue for issue in issues if options.all or not issue.has_ended]
    if options.json:
        print(json.dumps({"format": 1, "issues": list(map(_as_json, shown))}, indent=2))
    else:
        _list(shown, ended=len(issues) - len(shown))
    return 0


def _list(issues: Sequence[KnownIssue], ended: int) -> None:
    for issue in issues:
        print(_described(issue), end="\n\n")
    silent = sum(issue.silent for issue in issues)
    print(f"{counting(len(issues), 'known issue')}, {silent} of them silent.")
    if ended:
        print(f"{ended} more have ended in a release; --all lists them too.")
    print("`kconform issues ID` writes one's script, issue text and test.")


def _described(issue: KnownIssue) -> str:
    met = counts().met.get(issue.id, 0)
    how = f"{'silent: ' if issue.silent else ''}{', '.join(issue.kinds)}"
    where = f"fault in {issue.package}; seen with {issue.ranges}, on {', '.join(issue.routes)}"
    lines = [issue.summary, where]
    if issue.upstream:
        lines.append(issue.upstream)
    head = f"{issue.id} ({how}; met by {met} of {counts().models} ordinary models)"
    return "\n".join([head, textwrap.indent("\n".join(map(printable, lines)), "  ")])


def _as_json(issue: KnownIssue) -> dict[str, object]:
    return {
        "id": issue.id,
        "summary": issue.summary,
        "silent": issue.silent,
        "kinds": issue.kinds,
        "ordinary_models": counts().met.get(issue.id, 0),
        "package": issue.package,
        "versions": {package: str(bounds) for package, bounds in issue.versions.items()},
        "routes": issue.routes,
        "upstream": issue.upstream,
    }


def _write_files(issue: KnownIssue, options: argparse.Namespace) -> None:
    stack = probe(options.python)
    if not any(issue.applies_to(stack.versions_for(keras)) for keras in (2, 3)):
        here = ", ".join(f"{p} {stack.versions.get(p, 'not installed')}" for p in issue.versions)
        raise InputError(
            f"{issue.id} is a fault of {issue.ranges}, and a script is written from a run that "
            f"shows it. Here it is {here}; give --python an environment with those versions"
        )
    print(_described(issue), end="\n\n", flush=True)
    report = _run_witness(issue, options)
    explanation = report.explanations.get(issue.id)
    if explanation is None or not explanation.script:
        reasons = [each.verdict.reason for each in report.results if each.verdict.reason]
        why = " ".join(explanation.remarks) if explanation else next(iter(reasons), "")
        raise InputError(f"{issue.id} has no script here: {why or 'its witness does not show it'}")
    written = finding_files(explanation, report.run)
    files = {name: written[name] for name in ("repro.py", "issue.md")}
    # The script of a route that listens starts itself anew in a private network.
    if not ROUTES[explanation.route].listens:
        files[f"{test_name(issue.id)}.py"] = as_test(explanation.script, issue.id)
    _save(files, options.out or Path(issue.id))
    print(f"the script is {explanation.reproduction}: {printable(explanation.finding.detail)}")


def _run_witness(issue: KnownIssue, options: argparse.Namespace) -> RunReport:
    args = [f"--issue={issue.id}", f"--route={issue.routes[0]}", "--repro-known"]
    args += [f"--device={device}" for device in issue.devices[:1]]
    args += [f"--known={path}" for path in options.known]
    if options.python:
        args.append(f"--python={options.python}")
    if options.software_gpu:
        args.append("--software-gpu")
    test = "suites/test_pinned.py::test_witness"
    with scratch_folder() as folder:
        command = [sys.executable, "-m", "kconform", "run", test, *args, f"--report-dir={folder}"]
        done = subprocess.run(
            [*command, "-n0", "-p", "no:cacheprovider"], capture_output=True, text=True
        )
        if not is_report(folder):
            raise InputError(f"its witness did not run: {done.stderr.strip() or done.stdout}")
        return read_report(folder)


def _save(files: dict[str, str], folder: Path) -> None:
    try:
        for name, text in files.items():
            if (folder / name).exists() and (folder / name).read_bytes() != text.encode():
                raise InputError(f"{folder / name} would be overwritten; choose another --out")
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
            print(printable(f"wrote {folder / name}"))
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
