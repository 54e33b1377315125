"""Drafts a known issue for each cause of a run's new findings."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kconform.backends import BACKENDS
from kconform.checking.explain.explanation import Explanation
from kconform.checking.known.signatures import refused_op, signature
from kconform.core.backend import DEFAULT_BACKEND
from kconform.core.finding import BREAKDOWNS, Kind, Part
from kconform.core.result import Result
from kconform.routes import ROUTES
from kconform.toolchains import TOOLCHAINS


@dataclass(frozen=True)
class Draft:
    #: The entry's keys, all but its witness.
    entry: dict[str, Any]
    witness: str


def drafts(
    results: Iterable[Result], explanations: Mapping[str, Explanation], versions: Mapping[str, str]
) -> list[Draft]:
    """Return a draft for each new cause that has a case to serve as its witness."""
    groups: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        for cause in filter(None, dict.fromkeys(result.causes)):
            groups[cause].append(result)
    causes = (explanations[cause] for cause in sorted(groups))
    new = (cause for cause in causes if cause.source and not cause.finding.known)
    return [_draft(cause, groups[cause.id], versions) for cause in new]


def _draft(cause: Explanation, group: Sequence[Result], versions: Mapping[str, str]) -> Draft:
    finding = cause.finding
    detail = finding.actual if finding.kind is Kind.ERROR else finding.detail
    # Where an operator fails by itself, its neighbours in larger models are not to blame.
    fewest = min(len(cause.ops), *(len(result.ops) for result in group))
    smallest = [result for result in group if len(result.ops) == fewest]
    ops = sorted({op for result in smallest for op in result.ops} or cause.ops)
    routes = [name for name in ROUTES if any(result.route == name for result in group)]
    route = ROUTES.get(cause.route)
    backend = BACKENDS[route.backend if route else DEFAULT_BACKEND]
    packages = list(route.needs) if route else []
    if not backend.traces:
        packages += backend.needs
    entry: dict[str, Any] = {
        "id": cause.id.lower().replace("_", "-"),
        # An empty summary keeps the file from loading until a person has looked at the fault.
        "summary": "",
        "routes": sorted(routes or [cause.route], key=lambda name: name != cause.route),
        "versions": {name: f">={versions[name]}" for name in packages or ("tensorflow",)},
        "kind": finding.kind.value,
        "stage": finding.stage.value,
    }
    if finding.kind is Kind.ERROR and (refused := refused_op(detail)):
        entry["summary"] = f"The {cause.route} route has no support for {refused}."
    if cause.blame and cause.blame.part is Part.DELEGATE:
        entry["devices"] = [cause.device]
    dtypes = {site.facts["dtype"] for result in group for site in result.sites if site.op in ops}
    refusals = TOOLCHAINS[route.toolchain].refusals if route and backend.traces else ()
    if finding.kind is Kind.ERROR and refusals and (traced := re.search(refusals[0], detail)):
        entry["trace"] = traced[1]
    elif ops:
        entry["op"] = ops
    if dtypes and "op" in entry:
        entry["when"] = {"dtype": sorted(map(str, dtypes))}
    if finding.kind in BREAKDOWNS or not ops:
        entry["detail"] = signature(detail)
    docstring = f'"""On the {cause.route} route, this gives a finding of kind `{finding.kind}`."""'
    return Draft(entry, f"{docstring}\n\n{cause.source}")
