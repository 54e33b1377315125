"""The rules for a case that an entry names, as its witness or among its `cases`.

`diagnose` treats every model alike. These rules change the entries that it is given, and read its
result.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kconform.checking.known.issue import KnownIssue
from kconform.checking.known.pins import as_pinned
from kconform.core.case import Case
from kconform.core.finding import BREAKDOWNS, Finding, Kind
from kconform.core.reason import Why
from kconform.core.result import Status, Verdict
from kconform.core.route import Check


def issues_for(
    check: Check, issues: Sequence[KnownIssue], plain: Verdict
) -> tuple[list[KnownIssue], dict[Finding, str]]:
    """Return the issues adjusted for a case that some of them name, and notes by finding.

    An issue that names the case matches it whatever its `model` conditions. But a finding with
    other wrong values than its witness's entry records is not excused, and gets a note.
    """
    case = check.case
    notes = {}
    listing = [issue for issue in issues if issue.lists(case)]
    if not listing:
        return list(issues), {}
    trusted = [issue for issue in listing if issue.trace is None or case.graph_mode]
    others = [issue for issue in issues if issue not in trusted]
    adapted = [_without_ops(issue) for issue in trusted]
    adapted += [replace(issue, model=()) if issue in listing else issue for issue in others]
    for finding in plain.findings:
        unlike = [issue for issue in listing if _records_other_values(issue, case, finding)]
        if not unlike:
            continue
        notes[finding] = f"these are not the wrong values that {unlike[0].id} records"
        # On any but an entry's first route, another issue may show before the witness's own.
        further = all(check.route.name in issue.routes[1:] for issue in unlike)
        ids = {issue.id for issue in unlike}
        for position, issue in enumerate(adapted):
            if not further or issue.id in ids or issue.trace is None:
                adapted[position] = replace(issue, ruled_out=(*issue.ruled_out, finding))
    return adapted, notes


def is_fixed_in(issue: KnownIssue, verdict: Verdict) -> bool:
    """Return whether the witness's verdict shows the fault to be gone, and not just unseen."""
    if not verdict.aspects or any(finding.kind in BREAKDOWNS for finding in verdict.findings):
        return False
    return all(verdict.aspects.get(kind) is Status.PASS for kind in set(issue.kinds) - BREAKDOWNS)


def why_not_cured(issue: KnownIssue, verdict: Verdict) -> str | None:
    """Return what keeps the witness from conforming with its issue's remedy."""
    remedied = verdict.remedied
    if remedied is None or issue.remedy not in remedied.remedies:
        return f"did not get its remedy, {issue.remedy}"
    if remedied.aspects.get(Kind.VALUES) is Status.PASS:
        return None
    # A delegate may take no part in a tiny model, and a device may lack the remedy's ops. Neither
    # gives a wrong value.
    left_out = remedied.reason and remedied.reason.code in (Why.FELL_BACK, Why.UNSUPPORTED)
    if left_out and not remedied.aspects:
        return None
    behind = (finding.detail for finding in verdict.behind)
    return f"does not conform with {issue.remedy}: {remedied.reason or next(behind, 'no values')}"


def _without_ops(issue: KnownIssue) -> KnownIssue:
    """Return the entry as one that matches by its signature alone.

    Its ops may lie inside a custom layer or a model in graph mode, where they cannot be cut out.
    """
    remedy = None if issue.trace else issue.remedy
    return replace(issue, model=(), operator=None, trace=None, remedy=remedy)


def _records_other_values(issue: KnownIssue, case: Case, finding: Finding) -> bool:
    if issue.witness is None or not issue.describes(finding):
        return False
    # With other inputs, or translated for Keras 2, it need not give the same.
    same = (case.source, case.setup) == (issue.witness.source, issue.witness.setup)
    return same and not as_pinned(issue.gives, finding)
