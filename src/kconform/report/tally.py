"""Puts each check into one state, and counts the states for the table that ends a run."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from kconform.checking.known.signatures import refused_op
from kconform.core.finding import BREAKDOWNS, LABELS, SILENT, Finding, Kind
from kconform.core.reason import Why
from kconform.core.result import Result, Status, Verdict
from kconform.routes import ROUTES, device_of
from kconform.toolchains import DEVICE_NAMES

#: A check is in one of these states. Worst first, each with its mark and its words.
_STATES = (
    ("error", "✗!", "test error"),
    ("new_wrong", "✗≠", "new, silently wrong"),
    ("new", "✗", "new"),
    ("wrong", "≠", "silently wrong"),
    ("broken", "▲", "broke down"),
    ("renamed", "⇄", "names lost"),
    ("unsupported", "∅", "refused"),
    ("inconclusive", "?", "inconclusive"),
    ("passed", "✓", "passed"),
    ("skipped", "○", "skipped"),
)
MARKS = {name: mark for name, mark, _ in _STATES}
WORDS = {name: words for name, _, words in _STATES}
#: The kinds of finding that count when only the names, or only the values, are looked at.
_GROUPS = {Kind.NAMES: LABELS, Kind.VALUES: SILENT}
_BY_STATUS = {Status.PASS: "passed", Status.INCONCLUSIVE: "inconclusive"}

#: A route and a device.
Place = tuple[str, str]


def counted(verdict: Verdict, aspect: Kind) -> list[Finding]:
    """Return the findings that count for one aspect, which is names or values.

    Order counts with the names, and every other silent fault with the values.
    """
    group = _GROUPS[aspect]
    # An error, a crash or a timeout counts against whatever it kept from being judged.
    if aspect is Kind.VALUES:
        blocked = verdict.aspects.get(Kind.VALUES) is not Status.PASS
    else:
        blocked = group.isdisjoint(verdict.aspects)
    kinds = group | BREAKDOWNS if blocked else group
    return [finding for finding in verdict.findings if finding.kind in kinds]


def state(verdict: Verdict, aspect: Kind | None = None) -> str:
    """Return the state of the whole check, or only of its names or its values."""
    if verdict.why is Why.OWN_ERROR:
        return "error"
    findings = counted(verdict, aspect) if aspect else verdict.findings
    if findings:
        return state_of(findings)
    status = verdict.status
    if aspect is Kind.VALUES:
        status = verdict.aspects.get(Kind.VALUES, Status.SKIPPED)
    elif aspect:
        status = Status.PASS if LABELS.intersection(verdict.aspects) else Status.SKIPPED
    refused = verdict.why is Why.UNSUPPORTED
    return _BY_STATUS.get(status, "unsupported" if refused else "skipped")


def state_of(findings: Sequence[Finding]) -> str:
    """Return the state of a check that has these findings."""
    silent = any(finding.kind in SILENT for finding in findings)
    if any(finding.known is None for finding in findings):
        return "new_wrong" if silent else "new"
    if silent:
        return "wrong"
    if breakdowns := [finding for finding in findings if finding.kind in BREAKDOWNS]:
        clean = all(f.kind is Kind.ERROR and refused_op(f.detail) for f in breakdowns)
        return "unsupported" if clean else "broken"
    return "renamed"


def column_order(results: Iterable[Result]) -> list[Place]:
    """Return the results' routes and devices in the order of their records, unknown ones last."""

    def position(place: Place) -> tuple[int, str, int]:
        route, device = place
        devices = ROUTES[route].devices if route in ROUTES else DEVICE_NAMES
        return [*ROUTES, route].index(route), route, [*devices, device].index(device)

    return sorted({(result.route, result.device) for result in results}, key=position)


def absences(results: Sequence[Result]) -> dict[Place, str]:
    """Return the places where nothing ran for want of a device or a package, with the reason."""
    reasons: dict[Place, set[str]] = defaultdict(set)
    ran: set[Place] = set()
    for result in results:
        verdict, place = result.verdict, (result.route, result.device)
        if not verdict.aspects and verdict.why in (Why.DEVICE_ABSENT, Why.NOT_INSTALLED):
            reasons[place].add(str(verdict.reason))
        else:
            ran.add(place)
    return {place: min(reasons[place]) for place in column_order(results) if place not in ran}


def present(results: Sequence[Result]) -> list[Result]:
    """Return the results without those of absent routes and devices. These are what is counted."""
    absent = absences(results)
    return [result for result in results if (result.route, result.device) not in absent]


def route_table(results: Sequence[Result], detailed: bool = False) -> list[list[str]]:
    """Return a row of headings, then one for each route that ran and each of its accelerators.

    A detailed table has a row for each device and family.
    """
    ran = present(results)
    order = {place: number for number, place in enumerate(column_order(ran))}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for result in sorted(ran, key=lambda each: (order[each.route, each.device], each.family)):
        label = f"{result.route}/{result.device}"
        label = f"{label} {result.family}" if detailed else _row_of(result, label)
        counts[label][state(result.verdict)] += 1
    shown = [name for name in WORDS if any(each[name] for each in counts.values())]
    shown.sort(key=lambda name: name != "passed")
    table = [["route", *(WORDS[name] for name in shown)]]
    for label, count in counts.items():
        table.append([label, *(f"{count[name]:,}" if count[name] else "" for name in shown)])
    return table


def _row_of(result: Result, place: str) -> str:
    """Return a result's row. The devices that every machine has share their route's row."""
    route = ROUTES.get(result.route)
    accelerator = route and result.device in route.devices and device_of(route, result.device).rule
    return place if accelerator else result.route
