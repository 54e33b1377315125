"""The remedies that an export applies without waiting for a fault to show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kconform.checking.diagnosis.runner import Runner
from kconform.checking.known.issue import KnownIssue
from kconform.core.case import Case
from kconform.core.patterns import Action, TraceChange
from kconform.core.reason import Reason, Why


@dataclass(frozen=True)
class Mend:
    """A remedy in a file, and the known issue that it avoids."""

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


def take_precautions(case: Case, issues: Sequence[KnownIssue], runner: Runner) -> Precautions:
    """Apply each precaution whose ops the model has, to the trace that the earlier ones left."""
    if case.graph_mode:
        return Precautions(case)
    mends, notes = [], []
    for issue in issues:
        if not (issue.precaution and issue.trace and issue.remedy):
            continue
        lookup = runner.locate(case, issue.trace)
        failure = lookup.failure
        if lookup.layers:
            change = TraceChange(Action.REMEDY, issue.trace, issue.remedy)
            remedied = case.with_changes((*case.changes, change))
            # A look-up makes the changed trace, so it tells whether the remedy fits.
            failure = runner.locate(remedied, issue.trace).failure
            if failure is None:
                case = remedied
                mends.append(Mend(issue.remedy, issue.id, lookup.layer_names, precaution=True))
            elif failure.code is Why.CANNOT_CHANGE:
                notes.append(f"other inputs may show {issue.id}, since {failure}")
                continue
        if failure:
            text = f"the precaution against {issue.id} could not be taken: {failure}"
            return Precautions(case, tuple(mends), tuple(notes), Reason(failure.code, text))
    return Precautions(case, tuple(mends), tuple(notes))
