"""Decides which known issues a run shows to be fixed, and where their version ranges end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from kconform.checking.known.alternatives import Fix, alternatives
from kconform.checking.known.issue import KnownIssue
from kconform.checking.witness import is_fixed_in
from kconform.core.result import Result, Status
from kconform.core.stack import versions_for
from kconform.core.text import counting


@dataclass(frozen=True)
class Retirement:
    """What becomes of an entry whose witness passes somewhere."""

    issue: KnownIssue
    #: The range that changes, by its package. None if the entry has to stay as it is.
    versions: Mapping[str, str] | None = None
    why_kept: str = ""


def retirement(
    issue: KnownIssue,
    results: Sequence[Result],
    stack: Mapping[str, str],
    keras: int,
    package: str | None = None,
    fixes: Sequence[Fix] = (),
) -> Retirement | None:
    """Decide what becomes of an issue. Return None if its witness passes on none of its routes.

    `stack`, `keras` and `fixes` are the run's. `package` is the one whose release brought the fix.
    """
    installed = versions_for(stack, 2 if issue.witness and issue.witness.keras == 2 else keras)
    runs = [
        result
        for result in results
        if result.case == issue.witness_name and issue.covers(result.route, result.device)
        if result.verdict.status is not Status.SKIPPED
    ]
    unfixed = [result for result in runs if not is_fixed_in(issue, result.verdict)]
    if len(unfixed) == len(runs) or not issue.applies_to(installed):
        return None
    if issue.processors:
        return Retirement(issue, why_kept=f"it shows only on {issue.processors}")
    if unfixed:
        places = ", ".join(dict.fromkeys(f"{each.route}/{each.device}" for each in unfixed))
        return Retirement(issue, why_kept=f"its witness does not pass on {places}")
    if sightings := sum(_shows(result, issue) for result in results):
        why = f"it still explains {counting(sightings, 'check')}; give it one of those as a witness"
        return Retirement(issue, why_kept=why)
    own = [fix for fix in fixes if fix.issue == issue.id]
    if lacking := dict.fromkeys(words for fix in own for words in fix.lacking):
        return Retirement(issue, why_kept="; ".join(lacking))
    if alternatives(issue) and not {run.route for run in runs} <= {fix.route for fix in own}:
        return Retirement(issue, why_kept="the run did not try its other dtypes and alternatives")
    return _with_range_ended(issue, installed, package)


def _shows(result: Result, issue: KnownIssue) -> bool:
    findings = (*result.verdict.findings, *result.verdict.behind)
    return any(finding.known == issue.id for finding in findings)


def _with_range_ended(
    issue: KnownIssue, installed: Mapping[str, str], package: str | None
) -> Retirement:
    """End the issue's range at the installed release of the one package that can have fixed it."""
    candidates = [package] if package else list(issue.versions)
    newer = [name for name in candidates if _is_past_the_start(issue, name, installed)]
    if not newer:
        why = f"its range starts at this very release of {' and '.join(candidates)}"
        return Retirement(issue, why_kept=f"{why}; name another with --package, or delete it")
    if len(newer) > 1:
        why = f"say with --package whether {' or '.join(newer)} fixed it"
        return Retirement(issue, why_kept=why)
    bounds = issue.versions.get(newer[0], SpecifierSet())
    kept = sorted(str(bound) for bound in bounds if bound.operator not in ("<", "<="))
    # A nightly counts as the release that it leads to.
    ended = ",".join([*kept, f"<{Version(installed[newer[0]]).base_version}"])
    return Retirement(issue, {newer[0]: ended})


def _is_past_the_start(issue: KnownIssue, package: str, installed: Mapping[str, str]) -> bool:
    """Return whether ending the package's range here would leave any release in it."""
    if package not in installed:
        return False
    release = Version(Version(installed[package]).base_version)
    starts = (
        Version(bound.version.removesuffix(".*"))
        for bound in issue.versions.get(package, ())
        if bound.operator not in ("<", "<=", "!=")
    )
    return all(start < release for start in starts)
