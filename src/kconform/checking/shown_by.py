"""Tests a known issue's `shown_by` against its witness, since an export relies on that key."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from kconform.checking.diagnosis.runner import Runner
from kconform.checking.known.issue import KnownIssue, ShownBy
from kconform.checking.precautions import take_precautions
from kconform.checking.search import search
from kconform.core.errors import InputError
from kconform.core.route import Check
from kconform.toolchains import TOOLCHAINS

_WITHOUT_ITS_INPUTS = "\nglobals().pop('inputs', None)\n"


def why_untrue(issue: KnownIssue, check: Check, runner: Runner) -> str | None:
    """Return why the issue's `shown_by` or `at_risk` is wrong, given a check of its witness."""
    witness = check.case
    made_up = replace(check, case=replace(witness, source=witness.source + _WITHOUT_ITS_INPUTS))
    # No inputs can be made up for a subclassed model.
    with contextlib.suppress(InputError):
        if issue.shown_by == (ShownBy.ANY,) and not _shows(issue, made_up, runner):
            return "inputs that kconform makes up do not show it; name those that do"
        hidden = _is_left_to_the_search(issue) and not _shows(issue, made_up, runner)
        if hidden and not any(map(issue.describes, search(made_up, runner).findings)):
            return "it has no remedy, and no probe shows it; add a remedy or a probe"
    if issue.at_risk:
        precautions = take_precautions(witness, [issue], runner)
        if not precautions.mends:
            return "an export would not give its witness the remedy; correct `at_risk`"
        if _shows(issue, replace(check, case=precautions.case), runner):
            return "its witness is still wrong with the precaution; widen `at_risk`"
    return None


def _is_left_to_the_search(issue: KnownIssue) -> bool:
    """Return whether nothing but a probe keeps the fault out of an exported file."""
    if issue.remedy or {ShownBy.ANY, ShownBy.NONFINITE}.issuperset(issue.shown_by):
        return False
    exports = (each.export for each in TOOLCHAINS.values() if each.export)
    return any(issue.covers(way, each.devices[0]) for each in exports for way in each.ways)


def _shows(issue: KnownIssue, check: Check, runner: Runner) -> bool:
    return any(map(issue.describes, runner.run(check).verdict.findings))
