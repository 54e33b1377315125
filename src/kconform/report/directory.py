"""The report folder. docs/results.md describes its format."""

from __future__ import annotations

import contextlib
import json
import os
import platform
import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from kconform import __version__
from kconform.errors import InputError
from kconform.explain.explanation import Explanation
from kconform.known.issue import KnownIssue
from kconform.report.issue_text import issue_text
from kconform.results import Finding, Result

FORMAT = 1
_OURS = ("run.json", "results.jsonl", "findings", "index.html")


@dataclass(frozen=True)
class Report:
    run: Mapping[str, Any]
    results: list[Result]
    explanations: Mapping[str, Explanation]


def check_writable(path: Path) -> None:
    """Fail before the work is done, and never overwrite what is not a report."""
    existing = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    if not existing.is_dir():
        raise InputError(f"cannot write a report to {path}: {existing} is not a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"cannot write a report to {path}: {existing} is not writable")
    taken = [name for name in _OURS if (path / name).exists()]
    if taken and not _is_report(path):
        raise InputError(
            f"{path / taken[0]} is not part of a kconform report and would be overwritten; "
            "choose another --report-dir"
        )


def _is_report(path: Path) -> bool:
    try:
        return "kconform" in json.loads((path / "run.json").read_bytes())
    except (OSError, ValueError, TypeError):
        return False


def read_report(path: Path) -> Report:
    if not _is_report(path):
        raise InputError(f"{path} is not a kconform report; give the folder that holds run.json")
    try:
        run = json.loads((path / "run.json").read_bytes())
        if run["format"] != FORMAT:
            raise InputError(f"{path} has format {run['format']}; this kconform reads {FORMAT}")
        with (path / "results.jsonl").open(encoding="utf-8") as lines:
            # A killed run may leave its last line unfinished.
            results = [Result.from_json(json.loads(line)) for line in lines if line.endswith("\n")]
        files = sorted(path.glob("findings/*/finding.json"))
        explanations = [Explanation.from_json(json.loads(file.read_bytes())) for file in files]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"the report in {path} is damaged: {error}") from None
    return Report(run, results, {each.id: each for each in explanations})


def describe_run(versions: Mapping[str, str], **fields: Any) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "kconform": __version__,
        "started": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "seed": None,
        **fields,
        "platform": platform.platform(),
        "versions": dict(versions),
        "known_issues": {},
    }


class ReportDirectory:
    """An earlier report in the folder stays until the first result replaces it."""

    def __init__(self, path: Path, run: Mapping[str, Any], issues: Iterable[KnownIssue]) -> None:
        self.path = path
        self._run = {**run, "known_issues": dict(run["known_issues"])}
        self._issues = {issue.id: issue for issue in issues}
        self._written: set[str] = set()
        self._started = False

    def explain(self, explanation: Explanation) -> None:
        """Comes before the results that name it, so that a kill leaves none without its cause."""
        with self._writing():
            self._note([explanation.finding])
            if explanation.id not in self._written:
                self._write_finding(explanation)

    def add(self, result: Result) -> None:
        with self._writing():
            self._note(result.verdict.findings)
            with (self.path / "results.jsonl").open("a", encoding="utf-8") as lines:
                lines.write(json.dumps(result.to_json()) + "\n")

    def finish(self, complete: bool) -> Report:
        # Imported here, since collection has no use for a template engine.
        from kconform.report.page import page

        with self._writing():
            self._write_run(complete)
            report = read_report(self.path)
            (self.path / "index.html").write_text(page(report), "utf-8", errors="replace")
        return report

    def _note(self, findings: Iterable[Finding]) -> None:
        """A report says what its known issues are, since later entries may differ."""
        met = (self._issues.get(finding.known or "") for finding in findings)
        if fresh := [i for i in met if i and i.id not in self._run["known_issues"]]:
            self._run["known_issues"] |= {issue.id: issue.to_json() for issue in fresh}
            self._write_run(complete=False)

    def _write_finding(self, explanation: Explanation) -> None:
        folder = self.path / "findings" / explanation.id
        folder.mkdir(parents=True, exist_ok=True)
        files = {"worker.log": explanation.log}
        if explanation.script:
            files |= {
                "repro.py": explanation.script,
                "issue.md": issue_text(explanation, self._run),
            }
        elif explanation.source:
            files["case.py"] = explanation.source
        for name, text in files.items():
            (folder / name).write_text(text, "utf-8", errors="replace")
        _write_json(folder / "finding.json", explanation.to_json())
        self._written.add(explanation.id)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            if not self._started:
                self.path.mkdir(parents=True, exist_ok=True)
                self._write_run(complete=False)
                shutil.rmtree(self.path / "findings", ignore_errors=True)
                (self.path / "index.html").unlink(missing_ok=True)
                (self.path / "results.jsonl").write_bytes(b"")
                self._started = True
            yield
        except OSError as error:
            raise InputError(f"cannot write a report to {self.path}: {error.strerror}") from None

    def _write_run(self, complete: bool) -> None:
        _write_json(self.path / "run.json", {**self._run, "complete": complete})


def _write_json(path: Path, content: Mapping[str, Any]) -> None:
    # Renamed into place, so that a kill never leaves half a file.
    draft = path.with_name(f".{path.name}.tmp")
    draft.write_text(json.dumps(content, indent=2) + "\n")
    draft.replace(path)
