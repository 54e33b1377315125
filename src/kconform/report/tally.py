"""How a check counts, and the family by route tables that end a run."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from rich.text import Text

from kconform.checking.known.signatures import refused_op
from kconform.core.finding import BREAKDOWNS, LABELS, SILENT, Finding, Kind
from kconform.core.result import UNSUPPORTED, Result, Status, Verdict
from kconform.toolchains import DEVICE_NAMES
from kconform.toolchains.routes import ROUTES

#: The counts in a cell, in order, with their colours.
OUTCOMES = {
    "passed": "green",
    "known": "yellow",
    "new": "bold red",
    "inconclusive": "cyan",
    "skipped": "",
}
#: The outcomes plus "unsupported" (a known refusal of an op, or a device's of a model),
#: worst first, with their symbols.
STATES = {
    "new": "✗",
    "known": "▲",
    "unsupported": "∅",
    "inconclusive": "?",
    "passed": "✓",
    "skipped": "○",
}
_GROUPS = {Kind.NAMES: LABELS, Kind.VALUES: SILENT}


def counted(verdict: Verdict, aspect: Kind) -> list[Finding]:
    """The findings that count for names (with order), or for values (with all other aspects)."""
    group = _GROUPS[aspect]
    statuses = {status for kind, status in verdict.aspects.items() if kind in group}
    # A route that broke down counts against whatever it kept from being judged.
    blocked = not statuses
    if aspect is Kind.VALUES:
        blocked = verdict.aspects.get(Kind.VALUES) is not Status.PASS
    kinds = group | BREAKDOWNS if blocked else group
    return [finding for finding in verdict.findings if finding.kind in kinds]


def outcome(verdict: Verdict, aspect: Kind) -> str:
    if findings := counted(verdict, aspect):
        return "new" if any(finding.known is None for finding in findings) else "known"
    if aspect is Kind.VALUES:
        words = {Status.PASS: "passed", Status.INCONCLUSIVE: "inconclusive"}
        return words.get(verdict.aspects.get(Kind.VALUES, Status.SKIPPED), "skipped")
    return "passed" if LABELS.intersection(verdict.aspects) else "skipped"


def state(verdict: Verdict, aspect: Kind) -> str:
    word = outcome(verdict, aspect)
    if word == "skipped" and (verdict.reason or "").startswith(UNSUPPORTED):
        return "unsupported"
    refusals = (f.kind is Kind.ERROR and refused_op(f.detail) for f in counted(verdict, aspect))
    return "unsupported" if word == "known" and all(refusals) else word


def column_order(results: Iterable[Result]) -> list[tuple[str, str]]:
    return _ordered({(result.route, result.device) for result in results})


def _ordered(places: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    def position(place: tuple[str, str]) -> tuple[int, str, int]:
        route, device = place
        devices = ROUTES[route].devices if route in ROUTES else DEVICE_NAMES
        return [*ROUTES, route].index(route), route, [*devices, device].index(device)

    return sorted(places, key=position)


class Tally:
    def __init__(self) -> None:
        self._cells: dict[tuple[Kind, tuple[str, str], str], Counter[str]] = defaultdict(Counter)
        self.statuses: Counter[Status] = Counter()

    def add(self, result: Result) -> None:
        self.statuses[result.verdict.status] += 1
        for aspect in _GROUPS:
            cell = self._cells[aspect, (result.route, result.device), result.family]
            cell[outcome(result.verdict, aspect)] += 1

    @property
    def judged(self) -> int:
        return self.statuses[Status.PASS] + self.statuses[Status.FAIL]

    def grids(self) -> list[list[list[Text]]]:
        """For names and for values: a row of headings, and a row for each route and device."""
        families = sorted({family for _, _, family in self._cells})
        places = _ordered({place for _, place, _ in self._cells})
        return [
            [
                [Text(aspect.value), *map(Text, families)],
                *(
                    [Text("/".join(place)), *(self._cell(aspect, place, f) for f in families)]
                    for place in places
                ),
            ]
            for aspect in _GROUPS
        ]

    def _cell(self, aspect: Kind, place: tuple[str, str], family: str) -> Text:
        counts = self._cells.get((aspect, place, family))
        if counts is None:
            return Text("-")
        return Text("/").join(
            Text(str(counts[name]), colour if counts[name] else "dim")
            for name, colour in OUTCOMES.items()
        )
