"""Makes the variations of a case that test a known issue: remedied, cut, or predicted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kconform.checking.known.issue import KnownIssue
from kconform.core.case import Case
from kconform.core.patterns import Action, TraceChange
from kconform.core.route import Route
from kconform.core.sites import Site
from kconform.remedies import INFERENCE_MODE


def changed(case: Case, change: TraceChange | None, route: Route) -> Case:
    """Return the case with the change added, if any, to the kind of trace that the route makes."""
    changes = (*case.changes, change) if change else case.changes
    in_inference_mode = any(each.name == INFERENCE_MODE for each in changes)
    return replace(case, changes=changes, as_exported=route.exports and not in_inference_mode)


def remedied(case: Case, issue: KnownIssue, route: Route) -> Case:
    return changed(case, _remedy(issue), route)


def has_had_its_turn(case: Case, issue: KnownIssue) -> bool:
    """Return whether the issue's remedy was the last change, or was applied twice already.

    A later remedy may bring the ops back, but two that undo each other must not take turns.
    """
    remedy = _remedy(issue)
    return case.changes[-1:] == (remedy,) or case.changes.count(remedy) > 1


def without(case: Case, issue: KnownIssue, sites: Sequence[Site], route: Route) -> Case | None:
    """Return the case with the issue's ops cut out, or None if nothing is left of it."""
    if issue.trace:
        return changed(case, TraceChange(Action.CUT, issue.trace), route)
    keys = issue.locate(sites)
    if case.graph:
        return _with_changes_of(case, case.graph.without(keys))
    return replace(case, cuts=(*case.cuts, tuple(sorted(keys))))


def ended_at(case: Case, issue: KnownIssue, sites: Sequence[Site], route: Route) -> Case | None:
    """Return the case whose outputs are the results of the issue's ops, if there is one."""
    if issue.trace:
        return changed(case, TraceChange(Action.END, issue.trace), route)
    if case.graph:
        return _with_changes_of(case, case.graph.up_to(issue.locate(sites)))
    return None


def with_only_this_fault(case: Case, cleared: Case, issue: KnownIssue) -> tuple[Case, Case]:
    """Return the case without its other known faults, and the same with this one predicted.

    `cleared` is the case without any known fault, this one included.
    """
    later = cleared.changes[len(case.changes) :]
    others = [change for change in later if change.pattern != issue.trace]
    faulty = cleared.with_changes((*case.changes, *others), cleared.as_exported)
    return faulty, predicted(faulty, [issue])


def predicted(case: Case, issues: Sequence[KnownIssue]) -> Case:
    """Return the case rewritten so that it computes the wrong values that these issues predict."""
    more = (TraceChange(Action.PREDICT, i.trace, i.prediction) for i in issues if i.prediction)
    return case.with_changes((*case.changes, *more), case.as_exported)


def _remedy(issue: KnownIssue) -> TraceChange:
    assert issue.remedy is not None
    return TraceChange(Action.REMEDY, issue.trace, issue.remedy)


def _with_changes_of(case: Case, part: Case | None) -> Case | None:
    """Return `part` with the changes and the probes of `case`, or None if there is no part."""
    if part is None:
        return None
    return part.with_changes(case.changes, case.as_exported).with_probes(case.setup.probes)
