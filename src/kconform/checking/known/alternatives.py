"""The ops, dtypes and other alternatives that an entry names. A fix has to cover them all."""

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
    """Return the entry narrowed to each of its alternatives, whose words take the place of its id.

    The list is empty if the entry names only one thing.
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
    if len(pattern.ops) > 1:
        yield from ((op, replace(pattern, ops=(op,))) for op in pattern.ops)
    for when in pattern.when:
        choices = list(_values(when))
        if len(pattern.when) > 1:
            choices = [(_words(each), each) for _, each in choices or [("", when)]]
        yield from ((words, replace(pattern, when=(each,))) for words, each in choices)
    for words, after in _parts(pattern.after) if pattern.after else ():
        yield f"after {words}", replace(pattern, after=after)


def _values(conditions: FactFilter) -> Iterator[tuple[str, FactFilter]]:
    """Yield the conditions with each value of each fact that lists several."""
    for fact, values in conditions:
        for value in values if len(values) > 1 else ():
            only = tuple((name, (value,) if name == fact else old) for name, old in conditions)
            yield _words(((fact, (value,)),)), only


def _words(conditions: FactFilter) -> str:
    pairs = ((name, values[0] if len(values) == 1 else values) for name, values in conditions)
    return ", ".join(f"{name} = {json.dumps(value)}" for name, value in pairs)
