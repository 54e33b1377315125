"""Tries variations of a case on the route and device where a fault showed."""

from __future__ import annotations

from dataclasses import dataclass, field

from kconform.checking.checker import Checker
from kconform.checking.explain.fault import Fault
from kconform.checking.known.issue import KnownIssue
from kconform.core.case import Case
from kconform.core.errors import DiskFull, InputError
from kconform.core.finding import Finding
from kconform.processes.pool import Outcome
from kconform.routes import Route


@dataclass
class Trial:
    checker: Checker
    route: Route
    device: str
    fault: Fault
    issue: KnownIssue | None = None
    _outcomes: dict[Case, Outcome] = field(default_factory=dict)

    def run(self, case: Case) -> Outcome:
        """With no triage. A variation that does not build shows nothing."""
        if case not in self._outcomes:
            try:
                self._outcomes[case] = self.checker.pool.run(case, self.route, self.device, True)
            except DiskFull:
                raise
            except InputError:
                self._outcomes[case] = Outcome()
        return self._outcomes[case]

    def shows(self, case: Case) -> Finding | None:
        return self.fault.among(self.run(case).verdict, self.issue)
