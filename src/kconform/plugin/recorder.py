"""Gathers the results on pytest's controller, writes the report and prints the summary."""

from __future__ import annotations

import io

import pytest
from rich.console import Console
from rich.table import Table

from kconform.errors import InputError
from kconform.explain.explanation import Explanation
from kconform.plugin.settings import Settings
from kconform.report.directory import ReportDirectory, describe_run
from kconform.report.issue_text import title
from kconform.report.step_summary import append_step_summary, markdown
from kconform.report.tally import OUTCOMES, Tally
from kconform.results import DISAGREEMENT, Result


class Recorder:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        run = describe_run(
            settings.stack.versions,
            command="run",
            stack=settings.stack_name,
            keras=settings.keras,
            profile=settings.profile.name,
            seed=settings.seed,
            rounds=settings.rounds,
            opset=settings.conditions.opset,
            export_device=settings.conditions.export_device,
        )
        self._report = ReportDirectory(settings.report_dir, run, settings.issues)
        self._tally = Tally()
        self._seen: set[tuple[str, ...]] = set()
        self._fixed: set[str] = set()
        self._new: dict[str, Explanation] = {}
        self._disagreements = 0
        #: False for a run of other tests, such as kconform's own.
        self._active = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (ledger := getattr(report, "kconform", None)) is None:
            return
        self._active = True
        self._fixed.update(ledger["fixed"])
        explanations = [Explanation.from_json(each) for each in ledger["explanations"]]
        self._new = {each.id: each for each in explanations if not each.finding.known} | self._new
        try:
            for explanation in explanations:
                self._report.explain(explanation)
            for result in map(Result.from_json, ledger["results"]):
                self._add(result)
        except InputError as error:
            self._active = False
            pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)

    def _add(self, result: Result) -> None:
        key = (result.family, result.case, result.route, result.device)
        if key not in self._seen:
            self._seen.add(key)
            self._tally.add(result)
            self._disagreements += any(n.startswith(DISAGREEMENT) for n in result.verdict.notes)
            self._report.add(result)

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if not self._active:
            return
        ended = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        report = self._report.finish(ended and not (session.shouldfail or session.shouldstop))
        append_step_summary(markdown(report))
        if exitstatus == pytest.ExitCode.OK and not self._tally.judged:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._active:
            return
        write = terminalreporter.write_line
        terminalreporter.section("conformance")
        write("each cell: " + "/".join(OUTCOMES))
        for header, *rows in self._tally.grids():
            table, text = Table(*map(str, header), box=None, pad_edge=False), io.StringIO()
            for row in rows:
                table.add_row(*row)
            Console(file=text, width=200, force_terminal=terminalreporter.hasmarkup).print(table)
            write("\n" + "\n".join(line.rstrip() for line in text.getvalue().splitlines()))
        write("")
        for cause, explanation in sorted(self._new.items()):
            write(f"new: {cause}: {title(explanation)}", red=True)
        for fixed in sorted(self._fixed):
            write(f"fixed: {fixed}", green=True)
        if self._disagreements:
            write(f"{DISAGREEMENT} in {self._disagreements} checks; see their notes", yellow=True)
        settings = self._settings
        write(
            f"{self._tally.statuses.total()} checks, profile {settings.profile.name}, "
            f"seed {settings.seed}; report: {settings.report_dir / 'index.html'}"
        )
        if not self._tally.judged:
            write("nothing was judged, so this run is not green", red=True, bold=True)
