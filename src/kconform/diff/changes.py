"""The kinds of change that a comparison of two runs reports."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Any

from kconform.core.finding import Finding
from kconform.core.result import Result


class Category(str, Enum):
    BROKEN = "broken"
    #: It was judged, and is now absent, skipped or inconclusive.
    VANISHED = "vanished"
    FIXED = "fixed"
    RENAMED = "renamed"
    DRIFTED = "drifted"
    #: It fails in another way, but nothing that passed fails now.
    CHANGED = "changed"
    #: It was absent, skipped or inconclusive, and is now judged.
    ADDED = "added"


@dataclass(frozen=True)
class Change:
    category: Category
    case: str
    route: str
    device: str
    #: Short descriptions of the old and new state. Changes are grouped by them.
    before: str
    after: str
    regression: bool = False
    detail: str = ""
    #: A known issue's id, or the folder of a new finding.
    cause: str | None = None
    #: Whether the change is about a whole cause. The check is then only the first that shows it.
    by_cause: bool = False

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "category"}


def change(category: Category, result: Result, before: str, after: str, **more: Any) -> Change:
    return Change(category, result.case, result.route, result.device, before, after, **more)


def label(finding: Finding) -> str:
    return f"{finding.kind} (known: {finding.known})" if finding.known else f"{finding.kind} (new)"


def cause_of(result: Result, finding: Finding) -> str | None:
    """Return the id of a finding's known issue, or else the name of its folder, if it has one."""
    causes = dict(zip(result.verdict.findings, result.causes, strict=False))
    return finding.known or causes.get(finding)
