"""Splits a known issue into the ops, dtypes and other alternatives that it names.

The issue counts as fixed only if all of them are.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kconform.checking.known.issue import KnownIssue
from kconform.core.patterns import FactFilter, Pattern


@dataclass(frozen=True, order=True)
class Fix:
    """An entry whose witness passes on a route."""

    issue: str
    route: str
    #: What keeps it from being called fixed, in words. Empty if nothing does.
    lacking: tuple[str, ...] = ()

    def __str__(self) -> str:
        if not self.lacking:
            return f"fixed: {self.issue} on {self.route}"
        return f"only in part: {self.issue} on {self.route}: {'; '.join(self.lacking)}"


def alternatives(issue: KnownIssue) -> list[KnownIssue]:
    """Return a copy of the issue for each of its alternatives, narrowed to that one.

    Each copy's `id` describes its alternative. The list is empty if the issue has no alternatives.
    """
    narrowed = [
        replace(issue, id=f"model.{words}", model=each) for words, each in _values(issue.model)
    ]
    if issue.trace:
        narrowed += (replace(issue, id=words, trace=each) for words, each in _parts(issue.trace))
    if issue.operator:
        patterns = _parts(issue.operator)
        narrowed += (replace(issue, id=words, operator=each) for words, each in patterns)
    return narrowed


def _parts(pattern: Pattern) -> Iterator[tuple[str, Pattern]]:
    """Yield a description and a narrowed pattern for each of the pattern's alternatives."""
    if len(pattern.ops) > 1:
        yield from ((op, replace(pattern, ops=(op,))) for op in pattern.ops)
    for when in pattern.when:
        choices = list(_values(when))
        if len(pattern.when) > 1:
            choices = [(_words(each), each) for _, each in choices or [("", when)]]
        yield from ((words, replace(pattern, when=(each,))) for words, each in choices)
    if pattern.after:
        for words, after in _parts(pattern.after):
            yield f"after {words}", replace(pattern, after=after)


def _values(conditions: FactFilter) -> Iterator[tuple[str, FactFilter]]:
    """Yield a description and narrowed conditions for each value of a fact that lists several."""
    for fact, values in conditions:
        if len(values) < 2:
            continue
        for value in values:
            only = tuple((name, (value,) if name == fact else old) for name, old in conditions)
            yield _words(((fact, (value,)),)), only


def _words(conditions: FactFilter) -> str:
    """Return the conditions as text, as in `dtype = "int32", rank = 2`."""
    pairs = ((name, values[0] if len(values) == 1 else values) for name, values in conditions)
    return ", ".join(f"{name} = {json.dumps(value)}" for name, value in pairs)
