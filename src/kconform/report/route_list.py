"""Counts the checks of each route and device for the page, and groups a long list of them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from kconform.backends import BACKENDS
from kconform.core.backend import split_route
from kconform.report.listed_checks import ListedCheck
from kconform.report.tally import MARKS, column_order, state, state_of
from kconform.routes import ROUTES

#: A list of more routes and devices than this is grouped.
_MOST_ROWS = 10


@dataclass
class RouteRow:
    """What one route and device did."""

    route: str
    device: str
    checks: list[ListedCheck] = field(default_factory=list)
    #: How many checks are in each state.
    counts: Counter[str] = field(default_factory=Counter)
    #: For each state: how many of its checks have each worst fault, by the fault's link.
    faults: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    #: For each state: how many of its checks have no finding, by the reason that they give.
    reasons: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    #: The checks' other faults, by state and link. These are not part of `counts`.
    further: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add(self, check: ListedCheck) -> None:
        verdict = check.result.verdict
        name = state(verdict)
        self.checks.append(check)
        self.counts[name] += 1
        faults = {link: state_of([finding]) for finding, link in check.links.items()}
        if verdict.findings:
            worst = min(verdict.findings, key=lambda each: [*MARKS].index(state_of([each])))
            self.faults[name][check.links[worst]] += 1
            del faults[check.links[worst]]
        elif name != "passed":
            self.reasons[name][verdict.reason.text if verdict.reason else "no reason given"] += 1
        self.further.update((kind, link) for link, kind in faults.items())


@dataclass(frozen=True)
class RouteGroup:
    """The routes of one back end or one toolchain, which the page folds into one row."""

    id: str
    title: str
    members: Sequence[RouteRow | RouteGroup]

    @property
    def counts(self) -> Counter[str]:
        return sum((member.counts for member in self.members), Counter())


def route_list(checks: Sequence[ListedCheck]) -> Sequence[RouteRow | RouteGroup]:
    """Return a row for each route and device. Many are grouped by back end, then by toolchain."""
    places = column_order(check.result for check in checks)
    by_place = {place: RouteRow(*place) for place in places}
    for check in checks:
        by_place[check.result.route, check.result.device].add(check)
    rows = list(by_place.values())
    backends = _grouped(rows, lambda row: split_route(row.route)[0])
    if len(rows) <= _MOST_ROWS or len(backends) == 1:
        return _by_toolchain(rows, "routes")
    groups = []
    for name, members in backends.items():
        title = f"Keras on {BACKENDS[name].title if name in BACKENDS else name}"
        group = f"backend-{name}"
        groups.append(RouteGroup(group, title, _by_toolchain(members, group)))
    return groups


def _by_toolchain(rows: Sequence[RouteRow], parent: str) -> Sequence[RouteRow | RouteGroup]:
    if len(rows) <= _MOST_ROWS:
        return rows
    listed: list[RouteRow | RouteGroup] = []
    for name, members in _grouped(rows, _toolchain).items():
        if len(members) == 1:
            listed += members
        else:
            listed.append(RouteGroup(f"{parent}-{name}", f"All {name} routes", members))
    return listed


def _toolchain(row: RouteRow) -> str:
    return ROUTES[row.route].toolchain if row.route in ROUTES else row.route


def _grouped(rows: Sequence[RouteRow], key: Callable[[RouteRow], str]) -> dict[str, list[RouteRow]]:
    groups: dict[str, list[RouteRow]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups
