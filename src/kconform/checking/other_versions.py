"""Warns where a model has the ops of a known issue that only other package versions have."""

from __future__ import annotations

from kconform.checking.checker import Checker
from kconform.checking.contents import contents_of
from kconform.checking.known.issue import KnownIssue
from kconform.checking.known.selection import issues_on
from kconform.checking.witness import is_fixed_in
from kconform.core.result import Verdict
from kconform.core.route import Check


def notes_on_other_versions(check: Check, verdict: Verdict, checker: Checker) -> list[str]:
    """Return a note for each issue of other versions whose ops the model has and converts right."""
    versions = checker.stack.versions_for(check.case.keras)
    absent = [
        issue
        for issue in issues_on(check.route, check.device, checker.all_issues)
        if issue.names_ops and issue.versions.keys() <= versions.keys()
        if not issue.applies_to(versions) and is_fixed_in(issue, verdict)
    ]
    contents = contents_of(check.case, absent, checker.pool) if absent else None

    def note(issue: KnownIssue) -> str:
        here = " and ".join(f"{package} {versions[package]}" for package in issue.versions)
        return (
            f"it has the ops of {issue.id}, which is recorded for {issue.ranges} and is absent "
            f"from {here}: {issue.summary}"
        )

    return [note(issue) for issue in absent if contents and issue.id in contents.suspects]
