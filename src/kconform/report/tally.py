"""How a check counts, and the table of routes that ends a run."""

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
_GROUPS = {Kind.NAMES: LABELS, Kind.VALUES: SILENT}
_BY_STATUS = {Status.PASS: "passed", Status.INCONCLUSIVE: "inconclusive"}

#: A route and a device.
Place = tuple[str, str]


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


def state(verdict: Verdict, aspect: Kind | None = None) -> str:
    """Of the whole check, or only of its names or its values."""
    if verdict.why is Why.OWN_ERROR:
        return "error"
    if findings := counted(verdict, aspect) if aspect else verdict.findings:
        return state_of(findings)
    status = verdict.status
    if aspect is Kind.VALUES:
        status = verdict.aspects.get(Kind.VALUES, Status.SKIPPED)
    elif aspect:
        status = Status.PASS if LABELS.intersection(verdict.aspects) else Status.SKIPPED
    refused = verdict.why is Why.UNSUPPORTED
    return _BY_STATUS.get(status, "unsupported" if refused else "skipped")


def state_of(findings: Sequence[Finding]) -> str:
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
    def position(place: Place) -> tuple[int, str, int]:
        route, device = place
        devices = ROUTES[route].devices if route in ROUTES else DEVICE_NAMES
        return [*ROUTES, route].index(route), route, [*devices, device].index(device)

    return sorted({(result.route, result.device) for result in results}, key=position)


def absences(results: Sequence[Result]) -> dict[Place, str]:
    """The places where nothing ran, for want of a device or a package, each with the reason."""
    reasons: dict[Place, set[str]] = defaultdict(set)
    for result in results:
        verdict = result.verdict
        absent = not verdict.aspects and verdict.why in (Why.DEVICE_ABSENT, Why.NOT_INSTALLED)
        reasons[result.route, result.device].add(str(verdict.reason) if absent else "")
    places = column_order(results)
    return {place: min(reasons[place]) for place in places if "" not in reasons[place]}


def present(results: Sequence[Result]) -> list[Result]:
    """Return the results without those of absent routes and devices. These are what is counted."""
    absent = absences(results)
    return [result for result in results if (result.route, result.device) not in absent]


def route_table(results: Sequence[Result], detailed: bool = False) -> list[list[str]]:
    """A row of headings, then one for each route that ran, and for each of its accelerators.

    A detailed one has a row for each device and family.
    """
    absent, counts = absences(results), defaultdict[str, Counter[str]](Counter)
    order = {place: n for n, place in enumerate(column_order(results)) if place not in absent}
    ran = (result for result in results if (result.route, result.device) in order)
    for result in sorted(ran, key=lambda each: (order[each.route, each.device], each.family)):
        label = f"{result.route}/{result.device}"
        label = f"{label} {result.family}" if detailed else _row_of(result, label)
        counts[label][state(result.verdict)] += 1
    shown = [name for name in WORDS if any(each[name] for each in counts.values())]
    shown.sort(key=lambda name: name != "passed")
    rows = ([label, *(f"{c[s]:,}" if c[s] else "" for s in shown)] for label, c in counts.items())
    return [["route", *(WORDS[name] for name in shown)], *rows]


def _row_of(result: Result, place: str) -> str:
    route = ROUTES.get(result.route)
    accelerator = route and result.device in route.devices and device_of(route, result.device).rule
    return place if accelerator else result.route
