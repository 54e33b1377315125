"""Compares a check with its repetition in a new worker.

Some faults damage the heap without a crash, and a later model would get the blame. So a new finding
other than an exception counts only if it repeats.
"""

from __future__ import annotations

from dataclasses import replace

from kconform.core.finding import Finding, Kind
from kconform.core.reason import Reason, Why
from kconform.core.result import Status, Verdict


def needs_repeating(verdict: Verdict) -> bool:
    return any(finding.kind is not Kind.ERROR for finding in verdict.new)


def after_repeating(first: Verdict, second: Verdict) -> Verdict:
    """Return the second verdict, with inconclusive values if a new finding did not repeat."""
    repeated = {_place(finding) for finding in (*second.findings, *second.behind)}
    lost = [finding for finding in first.new if _place(finding) not in repeated]
    if not lost:
        return second
    reason = Reason.of(Why.NOT_REPEATED, lost[0].text)
    if not second.findings:
        return Verdict.inconclusive(reason)
    aspects = {Kind.VALUES: Status.INCONCLUSIVE}
    aspects |= {kind: status for kind, status in second.aspects.items() if status is Status.FAIL}
    remedied = second.remedied
    if remedied and remedied.aspects.get(Kind.VALUES) is Status.PASS:
        remedied = replace(remedied, aspects={Kind.VALUES: Status.INCONCLUSIVE}, reason=reason)
    return replace(second, aspects=aspects, reason=reason, remedied=remedied)


def _place(finding: Finding) -> tuple[object, ...]:
    """Return what must be equal for a finding to count as repeated.

    The detail is left out, since a runtime that reads stray memory gives other values each time.
    """
    return finding.kind, finding.stage, finding.output, finding.after
