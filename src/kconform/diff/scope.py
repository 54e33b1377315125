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
    """Return a check's key without its options, so that runs with other options can be compared."""
    return result.case, result.route, result.device


def finished(report: StackReport) -> StackReport:
    """Return the report without test errors, and without the checks that the budget cut short."""
    kept = [r for r in report.results if r.verdict.why not in (Why.OUT_OF_TIME, Why.OWN_ERROR)]
    return replace(report, results=kept)


def undrawn(report: StackReport) -> Iterator[Result]:
    """Yield the results whose models were not drawn at random, which a run has with any seed."""
    for result in report.results:
        # A report without `drawn` cannot tell swept operators from drawn ones, so guess by name.
        drawn = result.drawn
        if drawn is None:
            drawn = result.family != "pairs" and bool(re.search(r"_[0-9a-f]{12}$", result.case))
        if not drawn:
            yield result


class RunScope:
    def __init__(self, report: StackReport, other: StackReport) -> None:
        self._places = {(result.route, result.device) for result in report.results}
        self._families = {(result.family, result.route) for result in report.results}
        self._other_routes = {r.route for r in other.results} != {r for r, _ in self._places}
        run = report.run
        # A missing shard counts even if both runs lack it: a new test moves others between shards.
        self._excuse = " and ".join(shortfalls(run))
        only_this_is_quick = run.get("profile") == "quick" and other.run.get("profile") != "quick"
        if not self._excuse and only_this_is_quick:
            self._excuse = "has the quick profile"

    def why_not_run(self, result: Result) -> str | None:
        """Return why this run lacks a check of the other run, or None if it should have had it."""
        if self._excuse:
            return self._excuse
        # A route that cannot run still has skipped checks, so one with no checks was not selected.
        if (result.route, result.device) not in self._places:
            return f"did not run {result.route}/{result.device}"
        # Naming a route also gives it the operator catalogue.
        if self._other_routes and (result.family, result.route) not in self._families:
            return f"did not run {result.family} on {result.route}"
        return None
