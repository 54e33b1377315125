"""Joins the reports of one stack's shards, or of several runs of it, into one."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kconform.checking.explain.explanation import Explanation, Reproduction
from kconform.core import __version__
from kconform.core.errors import InputError
from kconform.core.result import Result, Status
from kconform.core.route import CheckKey
from kconform.report.extent import (
    Run,
    cut_short,
    known_issues_of,
    missing_shards,
    parts_of,
    shards_of,
    shortfalls,
    versions_of,
)
from kconform.report.stacks import StackReport
from kconform.toolchains import OPTIONS

#: Reports of one stack must agree on these settings, or their checks are not comparable.
CONDITIONS = ("keras", *(option.name for option in OPTIONS), "export_device", "software_gpu")
#: These choose the tests, so shards that differ in them do not add up to a run.
_CHOICES = ("profile", "seed", "rounds")
#: The worst status comes first.
_SEVERITY = [Status.FAIL, Status.INCONCLUSIVE, Status.PASS, Status.SKIPPED]


@dataclass(frozen=True)
class Merge:
    stacks: list[StackReport]
    #: What the user should know: gaps, repeats and disagreements.
    remarks: list[str]


def merge(reports: Iterable[StackReport]) -> Merge:
    """Join the reports that have the same stack name, and keep the others side by side."""
    groups: dict[str, list[StackReport]] = {}
    for report in reports:
        groups.setdefault(report.name, []).append(report)
    stacks, remarks = [], []
    for name, group in groups.items():
        said: list[str] = []
        stacks.append(_joined(name, group, said))
        remarks += [f"{name} {phrase}" for phrase in (*shortfalls(stacks[-1].run), *said)]
    return Merge(stacks, remarks)


def common(values: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return the first mapping, with None for each value in which the others differ from it."""
    return {
        key: value if all(other.get(key) == value for other in values) else None
        for key, value in values[0].items()
    }


def _joined(name: str, group: Sequence[StackReport], said: list[str]) -> StackReport:
    """Return one stack's reports as one. What the user should know is added to `said`."""
    run = _run(name, group, said)
    checks: dict[CheckKey, Result] = {}
    disputed: set[CheckKey] = set()
    for report in group:
        for result in report.results:
            # The parts have the same options, though an older one's results do not list them.
            key = result.key._replace(options=())
            kept = checks.setdefault(key, result)
            if kept is not result:
                ran = Status.SKIPPED not in (kept.verdict.status, result.verdict.status)
                if ran and _outcome(kept) != _outcome(result):
                    disputed.add(key)
                checks[key] = min(kept, result, key=_preference)
    if disputed:
        _, case, route, device, _ = min(disputed)
        said.append(
            f"has two outcomes for {len(disputed)} of its checks, such as {case} on "
            f"{route}/{device}; the worse of each is kept"
        )
    causes = sorted({cause for report in group for cause in report.explanations})
    best = {cause: _best_source(cause, group) for cause in causes}
    replays = {json.dumps(old.to_json()): old for each in group for old in each.replays}
    return replace(
        group[0],
        run=run,
        results=[checks[key] for key in sorted(checks)],
        explanations={cause: report.explanations[cause] for cause, report in best.items()},
        folders={cause: report.folders[cause] for cause, report in best.items()},
        replays=[replays[key] for key in sorted(replays)],
    )


def _outcome(result: Result) -> tuple[Status, set[tuple[str, str | None]]]:
    return result.verdict.status, {(f.kind, f.known) for f in result.verdict.findings}


def _preference(result: Result) -> tuple[Any, ...]:
    """Return a key that sorts the worse of two results for one check first.

    The stored line breaks a tie, so that the order of the inputs does not matter.
    """
    severity = _SEVERITY.index(result.verdict.status)
    causes = sum(map(bool, result.causes))
    return not result.verdict.new, severity, bool(result.drawn), -causes, result.line


def _best_source(cause: str, group: Sequence[StackReport]) -> StackReport:
    """Return the report with the best script for a cause: a verified one, then the shortest."""

    def rank(each: Explanation) -> tuple[bool, bool, int, str]:
        verified = each.reproduction is Reproduction.VERIFIED
        return not verified, not each.script, len(each.source), each.seen_in

    having = (report for report in group if cause in report.explanations)
    return min(having, key=lambda report: rank(report.explanations[cause]))


def own_parts(run: Run) -> list[Run]:
    """Return the record of each run in a report, without `known_issues`, which a stack shares."""
    return [{k: v for k, v in part.items() if k != "known_issues"} for part in parts_of(run)]


def _run(name: str, group: Sequence[StackReport], said: list[str]) -> Run:
    """Return the run.json of one stack's joined reports."""
    parts: list[Run] = []
    for part in (part for report in group for part in own_parts(report.run)):
        if part not in parts:
            parts.append(part)
        elif part.get("shard"):
            said.append("was given shard {} of {} twice; it counts once".format(*part["shard"]))
    _check_fit(name, parts)
    parts.sort(key=lambda part: (part.get("shard") or [], part["started"]))
    known = known_issues_of(report.run for report in group)
    run = {**common(parts), "stack": name, "known_issues": known}
    if len(releases := sorted({str(part.get("kconform")) for part in parts})) > 1:
        said.append(f"has reports of kconform {' and '.join(releases)}, whose tests may differ")
        run["kconform"] = __version__
    if len(parts) == 1 and not parts[0].get("shard"):
        return run
    run |= {"parts": parts, "shard": None, "started": min(part["started"] for part in parts)}
    stops = {part.get("stopped") for part in parts}
    return run | {
        "platform": ", ".join(dict.fromkeys(str(part.get("platform")) for part in parts)),
        "complete": not cut_short(run) and not missing_shards(run),
        "stopped": next((word for word in ("interrupted", "budget") if word in stops), None),
    }


def _check_fit(name: str, parts: Sequence[Run]) -> None:
    """Raise an InputError if these runs cannot be joined into one stack."""

    def refuse_differences(values: Sequence[Run], keys: Iterable[str], advice: str) -> None:
        for key in keys:
            if len(found := list(dict.fromkeys(str(each.get(key)) for each in values))) > 1:
                raise InputError(
                    f"the reports of the stack {name!r} differ in {key} "
                    f"({' and '.join(found)}); {advice}"
                )

    rename = "give each its own --stack-name"
    versions = [versions_of(part, paths=False) for part in parts]
    refuse_differences(versions, sorted({package for v in versions for package in v}), rename)
    refuse_differences(parts, CONDITIONS, rename)
    shards = [part["shard"] for part in parts if part.get("shard")]
    if not shards:
        return
    number = "their number of shards"
    counts = [{number: shards_of(part)[1]} for part in parts]
    refuse_differences(counts, [number], "merge the shards of one run")
    refuse_differences(parts, _CHOICES, "all shards of a run need the same")
    for index, count in shards:
        if shards.count([index, count]) > 1:
            raise InputError(
                f"two different runs are shard {index} of {count} of the stack {name!r}; "
                "leave one out"
            )
