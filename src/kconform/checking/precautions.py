"""The remedies that an export applies without waiting for a fault to show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kconform.checking.diagnosis.runner import Runner
from kconform.checking.known.issue import KnownIssue, ShownBy
from kconform.checking.known.selection import issues_on
from kconform.core.case import Case
from kconform.core.patterns import Action, TraceChange
from kconform.core.reason import Reason, Why
from kconform.core.route import Route

_OUT_OF_RANGE = frozenset({ShownBy.LARGE, ShownBy.TINY, ShownBy.ZERO, ShownBy.NONFINITE})


@dataclass(frozen=True)
class Mend:
    """A remedy that was applied to an exported file, and the known issue that it avoids."""

    remedy: str
    issue: str
    layers: tuple[str, ...] = ()
    #: True if it was applied without waiting for the fault to show.
    precaution: bool = False


@dataclass(frozen=True)
class Precautions:
    #: The case with every precaution that fits it.
    case: Case
    mends: tuple[Mend, ...] = ()
    #: One for each precaution that does not fit.
    notes: tuple[str, ...] = ()
    #: Set if it is not known which precautions the model needs. No file may be written then.
    doubt: Reason | None = None


def threats_to(route: Route, device: str, issues: Sequence[KnownIssue]) -> list[KnownIssue]:
    """Return the issues whose remedies an export by this route applies as precautions.

    A calibrated file takes no values beyond the range of its samples, so it needs no precaution
    against faults that only such values show.
    """
    own = issues_on(route, device, [issue for issue in issues if issue.at_risk])
    return [i for i in own if not (route.calibrated and _OUT_OF_RANGE.issuperset(i.shown_by))]


def take_precautions(case: Case, threats: Sequence[KnownIssue], runner: Runner) -> Precautions:
    """Apply each issue's remedy to its ops at risk, in the trace that the earlier remedies left.

    An issue is skipped unless the original model has its ops, even if a remedy has brought them in.
    """
    if case.graph_mode:
        return Precautions(case)
    original = case
    mends = []
    notes = []
    for issue in threats:
        assert issue.at_risk is not None and issue.remedy is not None
        change = TraceChange(Action.REMEDY, issue.at_risk, issue.remedy)
        if change in case.changes:
            continue
        lookup = runner.locate(original, issue.at_risk)
        if lookup.layers and case != original:
            lookup = runner.locate(case, issue.at_risk)
        failure = lookup.failure
        if lookup.layers:
            remedied = case.with_changes((*case.changes, change))
            # A look-up makes the changed trace, so it tells whether the remedy fits.
            failure = runner.locate(remedied, issue.at_risk).failure
            if failure is None:
                case = remedied
                mends.append(Mend(issue.remedy, issue.id, lookup.layer_names, precaution=True))
            elif failure.code is Why.CANNOT_CHANGE:
                notes.append(f"{issue.id} got no precaution, since {failure}")
                continue
        if failure:
            text = f"the precaution against {issue.id} could not be taken: {failure}"
            return Precautions(case, tuple(mends), tuple(notes), Reason(failure.code, text))
    return Precautions(case, tuple(mends), tuple(notes))
