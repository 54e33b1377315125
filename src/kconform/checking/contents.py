"""Finds a model's operators, and the known issues that match them, without converting it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import msgspec

from kconform.checking.known.issue import KnownIssue
from kconform.core.case import Case
from kconform.core.errors import WorkerLost
from kconform.core.sites import Site
from kconform.processes.pool import Pool


@dataclass(frozen=True)
class CaseContents:
    #: Keras' names of its operators, and the TensorFlow ops of its trace.
    names: frozenset[str]
    #: The ids of the issues whose ops and facts it has. Their faults may or may not show.
    suspects: frozenset[str]


def contents_of(
    case: Case, issues: Sequence[KnownIssue], pool: Pool, as_exported: bool = False
) -> CaseContents | None:
    """Have a worker inspect the model. Return None if the worker is lost."""
    patterns = list(dict.fromkeys(issue.trace for issue in issues if issue.trace))
    wanted = [asdict(pattern) for pattern in patterns]
    arguments = {"case": case.to_json(), "as_exported": as_exported, "patterns": wanted}
    try:
        task = "kconform.worker.lookup:contents"
        # Graph mode cannot be switched back off.
        seen = pool.ask(task, arguments, case.framework, throwaway=case.graph_mode)
    except WorkerLost:
        return None
    sites = case.graph.sites() if case.graph else msgspec.convert(seen["sites"], list[Site])

    def is_about_it(issue: KnownIssue) -> bool:
        if issue.trace and not seen["found"][patterns.index(issue.trace)]:
            return False
        if not issue.fits(seen["facts"]):
            return False
        return issue.operator is None or bool(issue.locate(sites))

    names = frozenset((*seen["names"], *(site.op for site in sites)))
    return CaseContents(names, frozenset(issue.id for issue in issues if is_about_it(issue)))
