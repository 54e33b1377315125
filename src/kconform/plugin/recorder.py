"""Gathers the results on pytest's controller, and writes the report as they come."""

from __future__ import annotations

import contextlib
import json
import sys
import zlib
from collections.abc import Generator, Iterator, Mapping
from dataclasses import asdict
from typing import Any

import msgspec
import pytest

from kconform.checking.bundling import Bundled
from kconform.checking.known.alternatives import Fix
from kconform.core.errors import InputError
from kconform.core.result import Status
from kconform.core.route import CheckKey
from kconform.core.text import printable
from kconform.plugin.focus import require_among
from kconform.plugin.own_errors import OwnErrors
from kconform.plugin.progress import Progress
from kconform.plugin.settings import Settings
from kconform.plugin.summary import write_summary
from kconform.processes.description import describe_run
from kconform.report.directory import ReportDirectory
from kconform.report.doubts import doubts
from kconform.report.ownership import claimed
from kconform.report.reading import RunReport
from kconform.report.replay import Backlog, Failure
from kconform.report.schema import ResultLine, explanation_from
from kconform.report.step_summary import append_step_summary, markdown


class Recorder:
    def __init__(self, settings: Settings, progress: Progress, selection: list[str]) -> None:
        self._settings = settings
        self._progress = progress
        optional: dict[str, Any] = {}
        if settings.pack > 1:
            optional["pack"] = settings.pack
        if selection:
            optional["selection"] = selection
        if settings.fixed:
            optional["taken_as_fixed"] = sorted(settings.fixed)
        run = describe_run(
            settings.stack,
            command="run",
            stack=settings.stack_name,
            keras=settings.keras,
            profile=settings.profile.name,
            seed=settings.seed,
            rounds=None if settings.fills_budget else len(settings.rounds),
            shard=list(settings.shard) if settings.shard else None,
            budget=settings.budget.seconds,
            **optional,
            **settings.options,
            export_device=settings.conditions.export_device,
        )
        self._directory = ReportDirectory(settings.report_dir, run, settings.issues)
        self._backlog = Backlog(settings.report_dir, settings.carried)
        #: For each check that has a result: its priority, and a checksum of its line.
        self._seen: dict[CheckKey, tuple[tuple[int, ...], int]] = {}
        self._fixes: set[Fix] = set()
        self._own_errors = OwnErrors()
        self._claim = contextlib.ExitStack()
        #: Whether tests are run, and not only collected or set up.
        self._running = False
        #: Whether the report folder is claimed.
        self._begun = False
        #: Whether any check has passed or failed.
        self._judged = False
        self._report: RunReport | None = None
        self._bundle: Bundled | None = None
        #: Why the run could not go on.
        self._problem: str | None = None
        self._closing: list[tuple[str, bool]] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        self._running = not (session.config.option.collectonly or session.config.option.setuponly)
        if self._running and self._settings.bundler:
            with self._or_exit():
                self._claim.enter_context(self._settings.bundler.drafting())
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # Start the report now, so that an earlier run's report is not mistaken for this run's.
        if self._running and hasattr(report, "conformance_place") and not self._begun:
            with self._or_exit():
                self._begin()
        if self._running and (error := self._own_errors.result_of(report)):
            with self._or_exit():
                self._begin()
                self._directory.add(error)
        # Removed to save memory, since pytest keeps every report until the run ends.
        if (results := vars(report).pop("kconform", None)) is not None:
            with self._or_exit():
                self.record(results)
                self._directory.refresh()

    def record(self, results: Mapping[str, Any]) -> None:
        """Add one test's results to the report. They come from `ItemResults.to_json`."""
        self._begin()
        if results["fix"]:
            self._fixes.add(msgspec.convert(results["fix"], Fix))
        for explanation in results["explanations"]:
            self._directory.explain(explanation_from(explanation))
        for row in results["rows"]:
            self._add(row, results["replayed"])
        if results["abort"]:
            raise InputError(results["abort"])

    def _begin(self) -> None:
        """Claim the report folder and write its first files, unless that is done already."""
        if not self._begun:
            self._claim.enter_context(claimed(self._settings.report_dir))
            self._begun = True
            with self._directory.writing():
                self._backlog.write()
            self._directory.refresh()

    def _add(self, row: Mapping[str, Any], replayed: bool) -> None:
        """Record a result. If tests repeat a check, a fixed priority picks the result to keep."""
        result = msgspec.convert(row["result"], ResultLine).result()
        key, status = result.key, result.verdict.status
        causes = sum(map(bool, result.causes))
        priority = status is not Status.SKIPPED, not replayed, not result.drawn, causes
        earlier = self._seen.get(key)
        if earlier and earlier[0] >= priority:
            return
        checksum = zlib.crc32(json.dumps(row["result"]).encode())
        self._seen[key] = priority, checksum
        self._judged |= status in (Status.PASS, Status.FAIL)
        with self._directory.writing():
            failure = Failure.from_json(row["failure"]) if row["failure"] else None
            self._backlog.update(result, row["keras"], failure)
        if earlier is None:
            self._directory.add(result)
        elif earlier[1] != checksum:
            self._directory.supersede(result)

    @contextlib.contextmanager
    def _or_exit(self) -> Iterator[None]:
        """End the run with a usage error if the block raises InputError."""
        try:
            yield
        except InputError as error:
            self._problem = str(error)
            pytest.exit("kconform cannot go on", pytest.ExitCode.USAGE_ERROR)

    # Runs before the workers are shut down, since a second signal may interrupt the shutdown.
    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        progress = self._progress
        codes = pytest.ExitCode
        stopped = progress.stopped(session, exitstatus)
        empty_shard = bool(progress.collected.elsewhere and not progress.collected.any)
        ours = self._running and (progress.collected.any or empty_shard)
        needs_a_report = ours and stopped != "interrupted" and not self._problem
        if not self._begun and not needs_a_report:
            return
        if stopped is None:
            self._require_the_ops()
        if empty_shard:
            session.exitstatus = codes.OK if exitstatus == codes.NO_TESTS_COLLECTED else exitstatus
        elif exitstatus == codes.OK and stopped == "interrupted":
            session.exitstatus = codes.INTERRUPTED
        elif exitstatus == codes.OK and not self._judged:
            session.exitstatus = codes.NO_TESTS_COLLECTED
        try:
            self._begin()
            in_doubt = any(each.decisive for each in doubts(self._directory.results()))
            if session.exitstatus == codes.OK and in_doubt:
                session.exitstatus = codes.NO_TESTS_COLLECTED
            with self._directory.writing():
                self._backlog.write()
            self._report = self._directory.finish(
                complete=stopped != "interrupted",
                at_budget=stopped == "budget",
                unreached=progress.unfinished,
                exit_code=int(codes.USAGE_ERROR if self._problem else session.exitstatus),
                fixes=[asdict(fix) for fix in sorted(self._fixes)],
            )
            append_step_summary(markdown(self._report))
            if (bundler := self._settings.bundler) and stopped != "interrupted":
                self._bundle = bundler.finish("run", self._settings.stack)
                if self._bundle is None:
                    raise InputError("none of the checks has a file that a bundle can hold")
        except InputError as error:
            self._problem = self._problem or str(error)
        if self._problem:
            session.exitstatus = codes.USAGE_ERROR
        self._closing = list(self._closing_lines(stopped, empty_shard))

    def _require_the_ops(self) -> None:
        """Note a problem if an `--op` was in none of the user's models.

        Their operators are only known after the run. The suite's own are checked before it.
        """
        settings = self._settings
        met = set(self._progress.collected.ops_met)
        if (settings.cases or not settings.is_suite) and not settings.shard:
            try:
                require_among(settings.focus.ops, met | settings.focus.met)
            except InputError as error:
                self._problem = self._problem or str(error)

    def _closing_lines(self, stopped: str | None, empty_shard: bool) -> Iterator[tuple[str, bool]]:
        """Yield the last lines of the terminal summary, each with whether to print it in red."""
        settings = self._settings
        if carried := len(self._backlog):
            yield f"failures kept for replay: {carried}", False
        if stopped == "budget":
            line = "stopped at the budget"
            if unfinished := self._progress.unfinished:
                line += f", with {unfinished} tests unfinished besides the generated ones"
            yield line, False
        elif stopped is None and settings.fills_budget and self._progress.collected.generated:
            count = len(settings.rounds)
            yield f"all {count} rounds ended before the budget did; --rounds sets more", False
        place = f"report: {settings.report_dir / 'index.html'}"
        yield f"{len(self._seen)} checks, {settings.title}; {place}", False
        if self._bundle:
            yield str(self._bundle), False
        if stopped == "interrupted":
            yield "the run was cut short, so the report is incomplete", True
        elif empty_shard:
            yield f"all the selected tests belong to other shards than {settings.shard}", False
        elif not self._judged:
            yield "nothing was judged, so this run is not green", True
        elif self._report:
            for doubt in doubts(self._report.results):
                consequence = ", so this run is not green" if doubt.decisive else ""
                yield f"{doubt}{consequence}", True

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._report is not None and not self._problem:
            terminalreporter.section("conformance")
            write_summary(terminalreporter, self._report, self._fixes)
            for line, bad in self._closing:
                terminalreporter.write_line(line, red=bad, bold=bad)

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        self._claim.close()
        # Printed here so that it comes last, and appears even when pytest prints no summary.
        if self._problem:
            print(f"ERROR: {printable(self._problem)}", file=sys.stderr)
