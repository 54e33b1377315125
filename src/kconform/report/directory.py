"""Writes a report folder while a run goes on."""

from __future__ import annotations

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from kconform.checking.explain.explanation import Explanation
from kconform.checking.known.issue import KnownIssue
from kconform.core.disk import write_whole
from kconform.core.errors import InputError
from kconform.core.finding import Finding
from kconform.core.result import Result
from kconform.report.ownership import finding_files, remove_findings
from kconform.report.reading import (
    REPLAY,
    RESULTS,
    RunReport,
    line_counts,
    read_report,
    read_results,
    read_run,
)
from kconform.report.schema import ResultLine

#: While a run goes on, its page is redrawn at most this often.
_REFRESH_SECONDS = 2.0
#: Redrawing takes at most this share of the run's time.
_REFRESH_SHARE = 0.01
#: If results.jsonl is larger, another process draws the page, so that this one's memory stays low.
_MANY_BYTES = 2**21
_REDRAW = "import sys; from kconform.report.directory import redraw; redraw(sys.argv[1])"


class ReportDirectory:
    """The report folder of one run. An earlier report stays in it until something is written."""

    def __init__(self, path: Path, run: Mapping[str, Any], issues: Iterable[KnownIssue]) -> None:
        self.path = path
        self._run = {**run, "known_issues": dict(run["known_issues"])}
        self._issues = {issue.id: issue for issue in issues}
        #: The causes that have a folder, and whether it holds a script.
        self._written: dict[str, bool] = {}
        self._started = False
        self._next_refresh = 0.0

    def explain(self, explanation: Explanation) -> None:
        """Write a cause's folder, unless it has one that is as good.

        Call this before adding the results that name the cause, so that a killed run leaves no
        result without its cause.
        """
        with self.writing():
            self._note([explanation.finding])
            scripted = self._written.get(explanation.id)
            if scripted is None or (explanation.script and not scripted):
                self._write_finding(explanation)

    def add(self, result: Result) -> None:
        with self.writing():
            self._note((*result.verdict.findings, *result.verdict.behind))
            with (self.path / RESULTS).open("a", encoding="utf-8") as lines:
                lines.write(json.dumps(result.to_json()) + "\n")

    def supersede(self, result: Result) -> None:
        """Replace the stored result of the same check with this one."""
        new, file = result.to_json(), self.path / RESULTS

        def same(line: str) -> bool:
            # Looking for the name first saves parsing most lines.
            if json.dumps(result.case) not in line:
                return False
            return msgspec.convert(json.loads(line), ResultLine).result().key == result.key

        with self.writing():
            self._note((*result.verdict.findings, *result.verdict.behind))
            with file.open(encoding="utf-8") as lines:
                text = "".join(json.dumps(new) + "\n" if same(line) else line for line in lines)
            write_whole(file, text)

    def results(self) -> list[Result]:
        return [result for _, result in read_results(self.path, self._run)]

    def refresh(self) -> None:
        """Draw the page if it is due, so that even a run that is killed leaves one."""
        began = time.monotonic()
        if began >= self._next_refresh:
            with self.writing():
                if (self.path / RESULTS).stat().st_size < _MANY_BYTES:
                    redraw(self.path)
                else:
                    # A failure is ignored. If the disk is full, the next result will say so.
                    subprocess.run([sys.executable, "-c", _REDRAW, self.path], capture_output=True)
            took = time.monotonic() - began
            # The first page's time goes into imports, so it says nothing about the next one's.
            pause = max(_REFRESH_SECONDS, took / _REFRESH_SHARE) if self._next_refresh else 0
            self._next_refresh = began + pause

    def finish(
        self, complete: bool, at_budget: bool = False, unreached: int = 0, **fields: Any
    ) -> RunReport:
        """Write the final page and run.json, with `fields` added to it, and return the report."""
        with self.writing():
            run = {**self._described(complete, at_budget), "unreached": unreached, **fields}
            run["lines"] = line_counts(self.path, [RESULTS, REPLAY])
            report = replace(read_report(self.path), run=run)
            _write_page(self.path, report)
            # This comes last, so that a report never says it is complete while a part is missing.
            _write_json(self.path / "run.json", run)
        return report

    def _note(self, findings: Iterable[Finding]) -> None:
        """Record these findings' known issues in run.json, since their entries may change later."""
        met = (self._issues.get(finding.known or "") for finding in findings)
        if fresh := [i for i in met if i and i.id not in self._run["known_issues"]]:
            self._run["known_issues"] |= {issue.id: issue.to_json() for issue in fresh}
            self._write_run()

    def _write_finding(self, explanation: Explanation) -> None:
        folder = self.path / "findings" / explanation.id
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in finding_files(explanation, self._run).items():
            (folder / name).write_text(text, "utf-8", errors="replace")
        _write_json(folder / "finding.json", explanation.to_json())
        self._written[explanation.id] = bool(explanation.script)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Guard a write to the folder, and turn its failure into an InputError.

        The first use clears the earlier report away.
        """
        try:
            if not self._started:
                self.path.mkdir(parents=True, exist_ok=True)
                # The earlier run.json tells which of its files are as they were written.
                earlier = {}
                with contextlib.suppress(InputError):
                    earlier = read_run(self.path)
                self._write_run()
                remove_findings(self.path, earlier)
                (self.path / "index.html").unlink(missing_ok=True)
                (self.path / RESULTS).write_bytes(b"")
                self._started = True
            yield
        except OSError as error:
            raise InputError(f"cannot write a report to {self.path}: {error.strerror}") from None

    def _write_run(self) -> None:
        """Write run.json as that of an interrupted run, which stays true if this one is killed."""
        _write_json(self.path / "run.json", self._described(complete=False))

    def _described(self, complete: bool, at_budget: bool = False) -> dict[str, Any]:
        stopped = None
        if not complete:
            stopped = "interrupted"
        elif at_budget:
            stopped = "budget"
        return {**self._run, "complete": complete, "stopped": stopped}


def redraw(folder: Path | str) -> None:
    """Write a report's page anew from its other files."""
    _write_page(Path(folder), read_report(Path(folder)))


def _write_page(folder: Path, report: RunReport) -> None:
    # Imported here, since collection has no use for a template engine.
    from kconform.report.page import page

    write_whole(folder / "index.html", page(report))


def _write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_whole(path, json.dumps(content, indent=2) + "\n")
