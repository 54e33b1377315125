"""Chooses the known issues that a route and a device may show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kconform.checking.known.issue import KnownIssue
from kconform.core.finding import LABELS, Stage
from kconform.core.options import CALIBRATED
from kconform.core.route import Route
from kconform.routes import ROUTES, device_of, like


def issues_on(route: Route, device: str, issues: Sequence[KnownIssue]) -> list[KnownIssue]:
    """Return the issues of the route and device, and of those that they build on.

    An export has the faults of the routes that it works like, but none only about names or order.
    """
    # A quantizing route's own entries come first, since their remedies suit it.
    names = [route.name, route.float_route]
    if route.writes:
        quantizing = like(route, route.quantize) if route.quantize else None
        names = [quantizing, route.target]
        issues = [issue for issue in issues if not LABELS.issuperset(issue.kinds)]
    chosen: dict[str, KnownIssue] = {}
    for name in filter(None, names):
        for each_device in (device, *device_of(route, device).rest_on):
            chosen |= {issue.id: issue for issue in issues if issue.covers(name, each_device)}
    if route.quantize in CALIBRATED:
        return [_in_calibration(issue) for issue in chosen.values()]
    return list(chosen.values())


def _in_calibration(issue: KnownIssue) -> KnownIssue:
    """Return the issue as it shows on a route that calibrates.

    Calibration loads and runs the float model, so what breaks then breaks the conversion.
    """
    about_floats = not any(ROUTES[name].quantize for name in issue.routes)
    if about_floats and (Stage.LOAD in issue.stages or Stage.RUN in issue.stages):
        return replace(issue, stages=(*issue.stages, Stage.CONVERT))
    return issue
