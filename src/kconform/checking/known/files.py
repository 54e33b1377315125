"""Reads known issues from TOML. docs/known-issues.md describes the format."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from packaging.specifiers import SpecifierSet

from kconform.backends import BACKENDS, PACKAGES
from kconform.checking.known.entry import (
    Answers,
    Conditions,
    Entry,
    KnownFile,
    Ops,
    Unsupported,
    listed,
)
from kconform.checking.known.issue import KnownIssue, ShownBy
from kconform.checking.known.pins import ANY_PROCESSOR, PROCESSORS, Pins
from kconform.checking.known.signatures import is_vague
from kconform.checking.toml_files import read_toml
from kconform.core.case import load_case
from kconform.core.errors import InputError
from kconform.core.finding import BREAKDOWNS, Kind
from kconform.core.paths import KNOWN_ISSUES
from kconform.core.patterns import FactFilter, Pattern
from kconform.core.text import nearest
from kconform.remedies import PREDICTIONS, REMEDIES
from kconform.routes import ROUTES, select_routes
from kconform.toolchains import DEVICE_NAMES


def load_known_issues(extra: Iterable[Path] = ()) -> list[KnownIssue]:
    """Return the issues that come with kconform, then those in the given files."""
    issues: dict[str, KnownIssue] = {}
    for path, entries in (*_own_files(), *((path, read_file(path)) for path in extra)):
        for issue in entries:
            if issue.id in issues:
                raise InputError(f"{path}: the id {issue.id!r} is already taken")
            issues[issue.id] = issue
    return list(issues.values())


def issues_named(ids: Iterable[str], issues: Iterable[KnownIssue]) -> list[KnownIssue]:
    by_id = {issue.id: issue for issue in issues}
    for name in ids:
        if name not in by_id:
            raise InputError(f"no known issue has the id {name!r}{nearest(name, by_id)}")
    return [by_id[name] for name in dict.fromkeys(ids)]


@cache
def _own_files() -> list[tuple[Path, list[KnownIssue]]]:
    """Return kconform's own files with their issues, read once for any number of models."""
    return [(path, read_file(path)) for path in sorted(KNOWN_ISSUES.glob("*.toml"))]


def read_file(path: Path) -> list[KnownIssue]:
    issues = []
    for number, keys in enumerate(_entries(_parse(path)), 1):
        try:
            issues.append(_issue(msgspec.convert(keys, Entry), path.parent))
        except (ValueError, re.error, InputError) as error:
            raise InputError(f"{path}, entry {keys.get('id', number)}: {error}") from None
    return issues


def _parse(path: Path) -> KnownFile:
    data = read_toml(path, "known issues")
    try:
        return msgspec.convert(data, KnownFile)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {error}; put each entry under an [[issue]] header") from None


def _entries(file: KnownFile) -> Iterator[Mapping[str, Any]]:
    yield from file.issue
    for table in file.unsupported:
        for row in table.rows:
            yield _row_as_entry(table, row)


def _row_as_entry(table: Unsupported, row: Mapping[str, Any]) -> dict[str, Any]:
    """Return the row's keys, and the table's for those that it lacks."""
    ops = [str(op) for op in listed(row.get("trace", ""))]
    pattern = "|".join(map(re.escape, ops))
    shared = {
        "routes": table.routes,
        "versions": table.versions,
        "kind": Kind.ERROR,
        "stage": table.stage,
        "summary": table.summary.replace("{op}", ", ".join(ops)),
        "detail": table.detail.replace("{op}", f"(?:{pattern})"),
    }
    return {**shared, "trace": "", **row}


def _issue(entry: Entry, folder: Path) -> KnownIssue:
    _check_names(entry)
    kinds = tuple(listed(entry.kind))
    routes = select_routes(listed(entry.routes))
    untraced = [route.name for route in routes if not BACKENDS[route.backend].traces]
    if untraced and (entry.trace or entry.remedy):
        raise ValueError(
            f"`trace` and `remedy` are about TensorFlow's graph, which {untraced[0]} does not "
            "have; name Keras operators with `op`"
        )
    detail = re.compile(entry.detail) if entry.detail else None
    if detail and detail.search(""):
        raise ValueError("`detail` matches even an empty message; give the observed signature")
    # Facts about the model narrow wrong values down, but say nothing of which error it is.
    narrowed = entry.trace or entry.op or (entry.model and BREAKDOWNS.isdisjoint(kinds))
    shown_by: tuple[ShownBy, ...] = tuple(listed(entry.shown_by or []))
    if entry.precaution and not shown_by:
        shown_by = (ShownBy.SPECIAL,)
    return KnownIssue(
        id=entry.id,
        summary=entry.summary,
        routes=tuple(route.name for route in routes),
        versions={package: SpecifierSet(wanted) for package, wanted in entry.versions.items()},
        kinds=kinds,
        stages=tuple(listed(entry.stage)),
        witness=load_case(folder / entry.witness) if entry.witness else None,
        plain_use=entry.plain_use,
        detail=detail,
        vague=detail is not None and not narrowed and is_vague(detail),
        model=_filter(entry.model or {}),
        trace=_pattern(entry, entry.after) if entry.trace else None,
        operator=_pattern(entry, entry.after) if entry.op else None,
        remedy=entry.remedy,
        shown_by=shown_by,
        at_risk=_at_risk(entry) if shown_by and ShownBy.ANY not in shown_by else None,
        seldom=entry.seldom,
        prediction=entry.prediction,
        gives=_pins(entry.gives or {}),
        cases=tuple(load_case(folder / name) for name in listed(entry.cases or [])),
        workaround=entry.workaround,
        instead=entry.instead,
        upstream=entry.upstream,
        blamed=entry.package,
        devices=tuple(listed(entry.devices or [])),
        processors=entry.processors,
    )


def _check_names(entry: Entry) -> None:
    """Raise ValueError for a bad id, or an unknown package, device, remedy or other name."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", entry.id, re.ASCII):
        raise ValueError("an id names a folder, so keep to letters, digits, '.', '_' and '-'")
    used: list[tuple[str, Iterable[str | None], Collection[str]]] = [
        ("package", [*entry.versions, entry.package], PACKAGES),
        ("device", listed(entry.devices or []), DEVICE_NAMES),
        ("remedy", [entry.remedy], REMEDIES),
        ("prediction", [entry.prediction], PREDICTIONS),
        ("instead", [entry.instead], ROUTES),
        ("processor", entry.gives if isinstance(entry.gives, dict) else (), PROCESSORS),
    ]
    for what, names, choices in used:
        for name in names:
            if name is not None and name not in choices:
                raise ValueError(f"unknown {what} {name!r}; choose from {', '.join(choices)}")


def _pattern(ops: Ops, after: Ops | None = None) -> Pattern:
    return Pattern(
        tuple(listed(ops.trace or ops.op or [])),
        tuple(map(_filter, listed(ops.when or {}))),
        _pattern(after) if after else None,
    )


def _at_risk(entry: Entry) -> Pattern | None:
    """Return the pattern of the ops that an export remedies as a precaution, if there is a remedy.

    It takes only ops that an input reaches. Any other gives the same result on all inputs, so the
    samples show whether it is wrong.
    """
    if not (entry.trace and entry.remedy):
        return None
    pattern = _pattern(entry, entry.after)
    when = pattern.when if entry.at_risk is None else tuple(map(_filter, listed(entry.at_risk)))
    return replace(pattern, when=tuple((*each, ("fed", (True,))) for each in when))


def _filter(conditions: Conditions) -> FactFilter:
    return tuple((name, tuple(listed(values))) for name, values in conditions.items())


def _pins(gives: Answers | dict[str, Answers]) -> Pins:
    by_processor = gives if isinstance(gives, dict) else {ANY_PROCESSOR: gives}
    return {name: _answers(answers) for name, answers in by_processor.items()}


def _answers(items: Answers) -> tuple[tuple[float, ...], ...]:
    """Return the list of answers in `gives`, which may hold one answer or several."""
    several = tuple(tuple(item) for item in items if isinstance(item, list))
    numbers = tuple(item for item in items if not isinstance(item, list))
    if several and numbers:
        raise ValueError("gives must be a list of numbers, or a list of such lists")
    return several or (numbers,)
