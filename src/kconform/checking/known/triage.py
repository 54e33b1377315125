"""Tells known findings from new ones, by checking again without the suspected nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from kconform.checking.known.issue import KnownIssue
from kconform.core.case import Case
from kconform.core.finding import CUT, LABELS, Finding, Kind
from kconform.core.route import Check
from kconform.processes.pool import Outcome


def triaged(check: Check, issues: Sequence[KnownIssue], ask: Callable[[Check], Outcome]) -> Outcome:
    """Run a check, and mark each finding that one of its route's known issues accounts for."""

    @cache
    def run(case: Case) -> Outcome:
        return _Triage(case, ask(replace(check, case=case)), issues, run).outcome()

    return run(check.case)


class _Triage:
    def __init__(
        self,
        case: Case,
        outcome: Outcome,
        issues: Sequence[KnownIssue],
        run: Callable[[Case], Outcome],
    ) -> None:
        self._case = case
        self._outcome = outcome
        self._issues = [i for i in issues if i.fits(outcome.facts) or i.lists(case)]
        self._run = run
        self._sites = case.graph.sites() if case.graph else outcome.sites
        #: The outcomes of cut-down models that still had a new finding.
        self._failed_remainders: list[Outcome] = []

    def outcome(self) -> Outcome:
        verdict, log = self._outcome.verdict, self._outcome.log
        findings = [replace(finding, known=self._excuse(finding)) for finding in verdict.findings]
        for remainder in self._failed_remainders:
            findings += [
                replace(
                    finding, detail=CUT * (not finding.after_cut) + finding.detail, after_cut=True
                )
                for finding in remainder.verdict.new
            ]
            log += remainder.log
        verdict = replace(verdict, findings=tuple(dict.fromkeys(findings)))
        remainder_case = next((each.remainder for each in self._failed_remainders), None)
        return replace(self._outcome, verdict=verdict, log=log, remainder=remainder_case)

    def _excuse(self, finding: Finding) -> str | None:
        """The id of the known issue that accounts for a finding, if one does."""
        issues = [issue for issue in self._issues if issue.describes(finding)]
        for issue in issues:
            if issue.operator is None or issue.lists(self._case):
                return issue.id
        for issue in issues:
            if keys := issue.locate(self._sites):
                return self._if_gone_without(keys, finding, issue)
        for issue in self._issues:
            if finding.kind not in LABELS and (keys := self._misshapen_by(issue)):
                return self._if_gone_without(keys, finding, issue)
        return None

    def _misshapen_by(self, issue: KnownIssue) -> frozenset[str]:
        """The sites that this issue is seen to give a wrong shape, if other nodes use them.

        A wrong shape breaks what comes after it, in as many ways as there are operators.
        """
        graph = self._case.graph
        keys = issue.locate(self._sites) if Kind.SHAPE in issue.kinds else frozenset()
        if graph and keys and (start := graph.up_to(keys)):
            seen = self._run(start).verdict.findings
            if any(f.kind is Kind.SHAPE and f.known == issue.id for f in seen):
                return keys
        return frozenset()

    def _if_gone_without(
        self, keys: frozenset[str], finding: Finding, issue: KnownIssue
    ) -> str | None:
        case = self._case
        if case.graph:
            rest = case.graph.without(keys)
        else:
            rest = replace(
                case.at_batch(finding.locus.batch), cuts=(*case.cuts, tuple(sorted(keys)))
            )
        remainder = self._run(rest) if rest else Outcome()
        if remainder.verdict.new:
            self._failed_remainders.append(
                replace(remainder, remainder=remainder.remainder or rest)
            )
            return None
        # If the same finding remains after the cut, the nodes that were cut did not cause it.
        others = (f.known for f in remainder.verdict.findings if replace(f, known=None) == finding)
        return next(others, issue.id)
