"""The order in which a maintainer should mend the known issues."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

import msgspec

from kconform.checking.known.issue import KnownIssue
from kconform.core.paths import KNOWN_ISSUES

#: `python -m scripts.count_ordinary` writes it.
COUNTS = KNOWN_ISSUES / "ordinary_models.json"


class Counts(msgspec.Struct, frozen=True):
    #: How many ordinary models were checked.
    models: int
    #: By an issue's id: how many of those models showed it.
    met: dict[str, int]


@cache
def counts() -> Counts:
    return msgspec.json.decode(COUNTS.read_bytes(), type=Counts)


def by_priority(issues: Iterable[KnownIssue]) -> list[KnownIssue]:
    """Return the silent faults first, and within each kind those that most models meet."""
    met = counts().met
    return sorted(issues, key=lambda issue: (not issue.silent, -met.get(issue.id, 0), issue.id))
