"""Tells whether a stack is free of a known issue, or its seed only happened to miss it."""

from __future__ import annotations

from functools import cached_property

from kconform.checking.known.files import load_known_issues
from kconform.checking.known.issue import KnownIssue
from kconform.core.finding import BREAKDOWNS
from kconform.core.result import Result, Status
from kconform.core.stack import versions_for
from kconform.diff.checks import worked
from kconform.report.reading import RunReport


class AbsenceProof:
    @cached_property
    def _issues(self) -> dict[str, KnownIssue]:
        return {issue.id: issue for issue in load_known_issues()}

    def of_absence(self, name: str, sighting: Result, report: RunReport) -> str | None:
        """Return evidence that `report` is free of a known issue, or None if there is none.

        `name` is the issue's id, and `sighting` is the result in which the other run met it.
        """
        issue = self._issues.get(name)
        if issue is None or issue.processors:
            return None
        place = sighting.route, sighting.device
        sound = [r for r in report.results if (r.route, r.device) == place and worked(r.verdict)]
        aspects = set(issue.kinds) - BREAKDOWNS
        for result in sound:
            passed = all(result.verdict.aspects.get(kind) is Status.PASS for kind in aspects)
            if result.case == issue.witness_name and passed:
                return "its witness passes"
        # An operator that this Keras lacks is outside the range too, but it never worked there.
        ops = {op for result in sound for op in result.ops}
        versions = versions_for(report.run["versions"], report.run.get("keras", 3))
        if sound and set(sighting.suspects) <= ops and not issue.applies_to(versions):
            return "outside the issue's versions"
        return None
