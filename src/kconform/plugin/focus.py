"""Selects the checks that `--op` and `--issue` ask for."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from kconform.checking.checker import Checker
from kconform.checking.contents import CaseContents, contents_of
from kconform.checking.known.issue import KnownIssue
from kconform.checking.known.selection import issues_on
from kconform.checking.known.synonyms import synonyms
from kconform.core.case import Case
from kconform.core.errors import InputError
from kconform.core.reason import Why
from kconform.core.route import Route
from kconform.core.text import nearest


@dataclass
class Focus:
    ops: Sequence[str] = ()
    issues: Sequence[KnownIssue] = ()
    #: Every spelling of each operator that a model of this process had.
    met: set[str] = field(default_factory=set)
    _contents: dict[tuple[Case, bool], CaseContents | None] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.ops or self.issues)

    def issues_on(self, route: Route, device: str) -> list[KnownIssue]:
        return issues_on(route, device, self.issues)

    def may_take(self, names: Collection[str], route: Route, device: str) -> bool:
        """Return whether a model that has no other operators than these may be selected."""
        if spellings(names).intersection(self.ops):
            return True
        patterns = [issue.trace or issue.operator for issue in self.issues_on(route, device)]
        known_as = [synonym for name in names for synonym in (name, *synonyms(name))]
        return any(each is None or any(map(each.names, known_as)) for each in patterns)

    def takes(self, case: Case, route: Route, device: str, checker: Checker) -> bool:
        """Return whether a check is selected. If its model cannot be inspected, it is."""
        issues = self.issues_on(route, device)
        if not (self.ops or issues):
            return not self
        if any(each.lists(case) or each.has_witness(case) for each in issues):
            return True
        if reason := checker.why_skipped(case, route, device):
            return reason.code is not Why.DEVICE_ABSENT
        if (key := (case, route.exports)) not in self._contents:
            checker.pool.expect(route, device, case.framework)
            self._contents[key] = contents_of(case, self.issues, checker.pool, route.exports)
        if (contents := self._contents[key]) is None:
            return True
        names = spellings(contents.names)
        self.met |= names
        return bool(names.intersection(self.ops)) or any(i.id in contents.suspects for i in issues)


def spellings(names: Iterable[str]) -> set[str]:
    """Return each way to write these operators: `ops.add` is also `add` and `keras.ops.add`."""
    found = set()
    for operator in names:
        # A `tf` function also goes by its first synonym, which is its name in `keras.ops`.
        aliases = synonyms(operator)[:2] if "tf." in operator else (operator,)
        for name in aliases:
            found |= {name, name.rpartition(".")[2]}
            if "." in name and not name.startswith("tf."):
                found.add(f"keras.{name}")
    return found


def require_among(wanted: Iterable[str], known: Collection[str]) -> None:
    """Raise InputError for an `--op` that is none of these spellings."""
    for name in wanted:
        if name not in known:
            choices = [each for each in known if not each.startswith("keras.")]
            raise InputError(f"no model has the operator {name!r}{nearest(name, choices)}")
