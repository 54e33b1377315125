"""Looks for a file that conforms: with the remedies that the model needs, and by another way."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kconform.checking.known.issue import KnownIssue
from kconform.checking.known.triage import Triaged, described, issues_on, triaged
from kconform.core.case import Case
from kconform.core.finding import Finding
from kconform.core.patterns import Action, TraceChange
from kconform.core.result import CANNOT_CHANGE, Remedied, Status, Verdict
from kconform.core.route import Check
from kconform.processes.pool import Pool
from kconform.toolchains import TOOLCHAINS

#: Most files are run on one row, where a converter may lose the batch axis.
_ROWS = (1,)
#: The suite judges a written file at a batch size that its export never saw.
UNSEEN_ROWS = (7,)


@dataclass(frozen=True)
class Mend:
    """A remedy in a file, and the known issue that it avoids."""

    remedy: str
    issue: str
    layers: tuple[str, ...] = ()
    #: True if it was applied without waiting for the fault to show.
    precaution: bool = False


@dataclass(frozen=True)
class RightFile:
    """A file that was loaded, run and judged. It is still in a temporary folder."""

    path: Path
    mends: tuple[Mend, ...]
    #: The route whose conversion made it, and what went wrong on the usual one if that is another.
    way: str
    avoided: Finding | None = None


def exported(
    check: Check,
    issues: Sequence[KnownIssue],
    pool: Pool,
    progress: Callable[[str], None] = lambda text: None,
) -> tuple[Triaged, RightFile | None]:
    """With a file, the outcome is that file's own. Without, it is that of the usual way."""
    export = TOOLCHAINS[check.route.toolchain].export
    assert export is not None
    case = replace(check.case, setup=replace(check.case.setup, rows=_ROWS))
    failed: list[Triaged] = []
    for way in export.ways:
        if failed and not _worth_trying(way, failed[0].outcome.verdict, issues, case):
            continue
        if failed:
            progress(f"trying the conversion of the {way} route")
        asked = replace(check, case=case, route=replace(check.route, target=way))
        own = issues_on(asked.route, check.device, issues)
        found, mends = _attempt(asked, own, pool)
        whole = [each for each in found.runs if each.reference() == case]
        whole.sort(key=lambda each: len(each.changes))
        if best := next((each for each in whole if found.runs[each].folder), None):
            outcome = found.runs[best]
            remedied = Remedied(best.remedies, outcome.verdict.aspects) if best.remedies else None
            outcome = replace(outcome, verdict=replace(outcome.verdict, remedied=remedied))
            file = RightFile(
                Path(outcome.folder or "", f"model{export.extension}"),
                tuple(_mends(best, [*mends, *_proved(found.outcome.verdict, own)], own)),
                way,
                _first_blocker(failed[0].outcome.verdict) if failed else None,
            )
            return Triaged(outcome, best), file
        # If the remedies left nothing wrong, then only the inputs are in the way.
        unjudged = (c for c in whole if found.runs[c].verdict.status is Status.INCONCLUSIVE)
        failed.append(next((Triaged(found.runs[c], c) for c in unjudged), found))
    return failed[0], None


def _worth_trying(way: str, usual: Verdict, issues: Sequence[KnownIssue], case: Case) -> bool:
    """Not if the usual way was only unjudged, or this way has the same fault with no remedy."""
    known = {finding.known for finding in (*usual.findings, *usual.behind)}
    shared = any(i.id in known and not i.remedy and way in i.routes for i in issues)
    return usual.status is Status.FAIL and not shared and not case.graph_mode


def _first_blocker(verdict: Verdict) -> Finding:
    return (*verdict.new, *verdict.behind[::-1], *verdict.findings)[0]


def _attempt(check: Check, issues: Sequence[KnownIssue], pool: Pool) -> tuple[Triaged, list[Mend]]:
    case, mends = check.case, []
    for issue in issues:
        if issue.precaution and issue.trace and issue.remedy and not case.graph_mode:
            if not (layers := pool.locate(check.case, issue.trace)):
                continue
            change = TraceChange(Action.REMEDY, issue.trace, issue.remedy)
            case = case.with_changes((*case.changes, change))
            mends.append(Mend(issue.remedy, issue.id, described(layers) or (), precaution=True))
    found = triaged(replace(check, case=case), issues, pool)
    if mends and (reason := found.outcome.verdict.reason or "").startswith(CANNOT_CHANGE):
        found = triaged(check, issues, pool)
        ids = ", ".join(mend.issue for mend in mends)
        note = f"other inputs may show {ids}, since {reason}"
        for each in (found.outcome, *found.runs.values()):
            each.verdict = replace(each.verdict, notes=tuple({*each.verdict.notes, note}))
        return found, []
    return found, mends


def _proved(verdict: Verdict, issues: Sequence[KnownIssue]) -> Iterator[Mend]:
    remedies = {issue.id: issue.remedy for issue in issues}
    for finding in (*verdict.findings, *verdict.behind):
        if finding.known and (remedy := remedies.get(finding.known)):
            yield Mend(remedy, finding.known, finding.layers or ())


def _mends(case: Case, known: Iterable[Mend], issues: Sequence[KnownIssue]) -> Iterator[Mend]:
    """One for each change that the file has, whether or not a finding led to it."""
    by_issue = {mend.issue: mend for mend in known}
    for change in dict.fromkeys(case.changes):
        ids = [i.id for i in issues if (i.remedy, i.trace) == (change.name, change.pattern)]
        yield next((by_issue[i] for i in ids if i in by_issue), Mend(change.name, ids[0]))
