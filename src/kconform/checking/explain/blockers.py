"""Finds the layers of a new fault that blocks an export, and any further faults that it hides."""

from __future__ import annotations

import time
from dataclasses import replace
from functools import cache

from kconform.checking.checker import Checked, Checker
from kconform.checking.diagnosis.diagnose import diagnose
from kconform.checking.diagnosis.result import Diagnosis
from kconform.checking.explain.divergence import describe
from kconform.checking.explain.explainer import SHRINK_SECONDS
from kconform.checking.explain.fault import Fault
from kconform.checking.explain.reduction import reduced
from kconform.core.case import Case
from kconform.core.errors import DiskFull, InputError
from kconform.core.finding import Finding
from kconform.core.reply import Reply
from kconform.core.route import Check, Route

#: If a fault needs more layers than this, no layers are named for it.
_MOST_LAYERS = 4


def with_all_blockers(checker: Checker, case: Case, route: Route, result: Checked) -> Checked:
    """Return the result with the layers of each new fault, and with the findings that it hid.

    It narrows the model down to a new fault's layers, cuts those out, and goes on with the rest.
    """
    until = time.monotonic() + SHRINK_SECONDS

    @cache
    def run(variation: Case) -> Diagnosis:
        issues = checker.issues_on(route, result.device, case.keras)
        try:
            return diagnose(Check(variation, route, result.device), issues, checker.pool)
        except DiskFull:
            raise
        except InputError:
            return Diagnosis(variation, Reply())

    def with_layers(finding: Finding, whole: Case) -> tuple[Finding, tuple[str, ...]]:
        """Return the finding with the few layers that it needs, and the keys of their sites."""

        def shows(variation: Case) -> Finding | None:
            new = run(variation).unexplained
            return next((each for each in new if Fault.of(each) == Fault.of(finding)), None)

        kept = reduced(shows, whole, run(whole).reply.sites, (), until)[1]
        if not 0 < len(kept) <= _MOST_LAYERS:
            return finding, ()
        return replace(finding, layers=tuple(map(describe, kept))), tuple(s.key for s in kept)

    verdict = result.verdict
    new = verdict.new
    rest = case
    while new and time.monotonic() < until:
        # Where a remedy or a cut showed a new fault, that is the one to look for.
        located, keys = with_layers(new[-1], rest)
        # Findings compare equal whatever their layers, so this swaps in the one that has them.
        verdict = replace(
            verdict,
            findings=tuple(located if each == located else each for each in verdict.findings),
            behind=tuple(located if each == located else each for each in verdict.behind),
        )
        if not keys:
            break
        rest = replace(rest, cuts=(*rest.cuts, keys))
        later = run(rest).verdict
        listed = (*verdict.findings, *verdict.behind)
        ids = {each.known for each in listed} - {None}
        more = (f for f in (*later.findings, *later.behind) if f.known not in ids)
        behind = (*verdict.behind, *(each for each in more if each not in listed))
        verdict = replace(verdict, behind=behind)
        new = later.new
    return replace(result, verdict=verdict)
