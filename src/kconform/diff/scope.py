"""Works out which checks a run should have, so that unreached ones do not count as vanished."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from kconform.core.reason import Why
from kconform.core.result import Result
from kconform.report.extent import shortfalls
from kconform.report.stacks import StackReport


def key_of(result: Result) -> tuple[str, str, str]:
    """A check's key without its options, so that runs with different options can be compared."""
    return result.case, result.route, result.device


def finished(report: StackReport) -> StackReport:
    """The report without test errors, and without the checks that the budget cut short."""
    kept = [r for r in report.results if r.verdict.why not in (Why.OUT_OF_TIME, Why.OWN_ERROR)]
    return replace(report, results=kept)


def undrawn(report: StackReport) -> Iterator[Result]:
    """The checks that a run has whatever its seed."""
    for result in report.results:
        # A report without `drawn` cannot tell swept operators from drawn ones, so guess by name.
        guess = result.family != "pairs" and re.search(r"_[0-9a-f]{12}$", result.case)
        if not (guess if result.drawn is None else result.drawn):
            yield result


class RunScope:
    def __init__(self, report: StackReport, other: StackReport) -> None:
        self._places = {(result.route, result.device) for result in report.results}
        self._families = {(result.family, result.route) for result in report.results}
        self._other_routes = {r.route for r in other.results} != {r for r, _ in self._places}
        run = report.run
        # A missing shard counts even if both runs lack it: a new test moves others between shards.
        self._excuse = " and ".join(shortfalls(run))
        if not self._excuse and run.get("profile") == "quick" != other.run.get("profile"):
            self._excuse = "has the quick profile"

    def why_not_run(self, result: Result) -> str | None:
        """Why this run lacks a check that the other run has. None if it should have had it too."""
        if self._excuse:
            return self._excuse
        # A route that cannot run still has skipped checks, so one with no checks was not selected.
        if (result.route, result.device) not in self._places:
            return f"did not run {result.route}/{result.device}"
        # Naming a route also gives it the operator catalogue.
        if self._other_routes and (result.family, result.route) not in self._families:
            return f"did not run {result.family} on {result.route}"
        return None
