"""Matches findings by their cause between two runs that drew different models."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from kconform.checking.explain.fault import Fault
from kconform.core.finding import Finding, Kind
from kconform.core.result import Result
from kconform.diff.changes import cause_of
from kconform.report.reading import RunReport
from kconform.routes import ROUTES


@dataclass(frozen=True)
class Cause:
    """What identifies a cause across runs.

    The name of its folder cannot do that, since it depends on the first model and route that showed
    it.
    """

    known: str | None
    fault: Fault
    group: str
    #: The operators that were left when the model was cut down.
    ops: frozenset[str]
    folder: str | None = field(compare=False)

    def accounts_for(self, later: Cause) -> bool:
        """Return whether `later`, from a later run, is the same cause.

        A new cause may become known, but not the reverse.
        """
        if self.known:
            return self.known == later.known
        if self.fault != later.fault:
            return False
        # One error comes through every route that shares the step that raises it.
        shared = self.fault.kind is Kind.ERROR and self.fault.mark
        if self.group != later.group:
            return bool(shared or (self.folder and self.folder == later.folder))
        # Shrinking stops at different sizes, so either model may have ops that the fault does not
        # need.
        nested = self.ops <= later.ops or later.ops <= self.ops
        return bool(self.fault.mark) or (nested and bool(self.ops) == bool(later.ops))


class Causes:
    """A run's causes, each with the first check that shows it."""

    def __init__(self, report: RunReport) -> None:
        self._explanations = report.explanations
        self.first: dict[Cause, tuple[Result, Finding]] = {}
        self.known: set[str] = set()
        self._new: set[Cause] = set()
        for result in report.results:
            for finding in (*result.verdict.findings, *result.verdict.behind):
                if finding.known not in self.known:
                    self._add(result, finding)

    def _add(self, result: Result, finding: Finding) -> None:
        cause = self.of(result, finding)
        self.first.setdefault(cause, (result, finding))
        if finding.known:
            self.known.add(finding.known)
        else:
            self._new.add(cause)

    def of(self, result: Result, finding: Finding) -> Cause:
        folder = cause_of(result, finding)
        explained = None if finding.known else self._explanations.get(folder or "")
        return Cause(
            finding.known,
            Fault.of(explained.finding if explained else finding),
            ROUTES[result.route].fault_group if result.route in ROUTES else result.route,
            frozenset(explained.ops if explained else result.suspects or result.ops),
            folder,
        )

    def adopt(self, cause: Cause) -> None:
        """Add a cause that this run had too, under another description or as a pending replay."""
        self._new.add(cause)

    def account_for(self, later: Cause) -> bool:
        """Return whether this run had a cause that a later run has."""
        return later.known in self.known or any(each.accounts_for(later) for each in self._new)

    def absent_from(self, later: Causes) -> Iterator[Cause]:
        """Yield this run's causes that a later run does not have."""
        for cause in self.first:
            if cause.known not in later.known and not any(map(cause.accounts_for, later.first)):
                yield cause
