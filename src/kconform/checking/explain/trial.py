"""Tries variations of a case on the route and device where a fault showed."""

from __future__ import annotations

from dataclasses import dataclass, field

from kconform.checking.checker import Checker
from kconform.checking.explain.fault import Fault
from kconform.checking.known.issue import KnownIssue
from kconform.core.case import Case
from kconform.core.errors import DiskFull, InputError
from kconform.core.finding import Finding
from kconform.core.reply import Reply
from kconform.core.route import Check, Route


@dataclass
class Trial:
    checker: Checker
    route: Route
    device: str
    fault: Fault
    issue: KnownIssue | None = None
    _replies: dict[Check, Reply] = field(default_factory=dict)

    def run(self, case: Case) -> Reply:
        """Run a case without matching known issues. One that does not build has no findings."""
        if (check := Check(case, self.route, self.device)) not in self._replies:
            try:
                self._replies[check] = self.checker.pool.run(check, record=True)
            except DiskFull:
                raise
            except InputError:
                self._replies[check] = Reply()
        return self._replies[check]

    def shows(self, case: Case) -> Finding | None:
        """Return the finding with which the case shows the fault, or None if it does not."""
        return self.fault.among(self.run(case).verdict, self.issue)
