"""Reads from a run.json what the run was about, what it ran on, and how much of its work it did."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from kconform.core.stack import Origin, labels

Run = Mapping[str, Any]


def is_own(run: Run) -> bool:
    """Return whether the run is about a user's model, where a known fault counts like a new one."""
    return any(part.get("command") in ("check", "export") for part in parts_of(run))


def origins_of(run: Run) -> dict[str, Origin]:
    """Return where each package was loaded from."""
    return msgspec.convert(parts_of(run)[0].get("origins") or {}, dict[str, Origin])


def versions_of(run: Run, paths: bool = True) -> dict[str, str]:
    """Return a run's versions. That of a fork says which it is, and with `paths` also where."""
    return labels(run["versions"], origins_of(run), paths)


def known_issues_of(runs: Iterable[Run]) -> dict[str, Any]:
    """Return what these runs record of their known issues, by id.

    If several describe an issue, the fullest description counts, since early releases record less.
    """
    described = [pair for run in runs for pair in run["known_issues"].items()]
    return dict(sorted(described, key=lambda pair: (pair[0], len(pair[1]))))


def parts_of(run: Run) -> list[Run]:
    """Return the single runs that a report was merged from, or just the run if it was not."""
    return list(run.get("parts") or [run])


def shards_of(run: Run) -> tuple[frozenset[int], int]:
    """Return the shards that a report has, and how many there are. A whole run is 1 of 1."""
    shards = [part.get("shard") or (1, 1) for part in parts_of(run)]
    return frozenset(index for index, _ in shards), shards[0][1]


def missing_shards(run: Run) -> list[int]:
    present, count = shards_of(run)
    return [index for index in range(1, count + 1) if index not in present]


def cut_short(run: Run) -> bool:
    return not all(part.get("complete") for part in parts_of(run))


def out_of_time(run: Run) -> bool:
    """Return whether the time budget kept some tests from running.

    A run that only stopped drawing further rounds of generated models does not count.
    """
    return any(p.get("stopped") == "budget" and p.get("unreached") != 0 for p in parts_of(run))


def selection_of(run: Run) -> str:
    """Return the arguments that kept a run to some of its tests, as they would be typed."""
    given = (shlex.join(part.get("selection") or ()) for part in parts_of(run))
    return "; ".join(filter(None, dict.fromkeys(given)))


def shortfalls(run: Run) -> list[str]:
    """Return why checks may be missing, as phrases that follow the run's name."""
    phrases = []
    if cut_short(run):
        phrases.append("was cut short")
    if out_of_time(run):
        phrases.append("stopped at its time budget")
    if missing := missing_shards(run):
        numbers = ", ".join(map(str, missing))
        noun = "shards" if len(missing) > 1 else "shard"
        phrases.append(f"lacks {noun} {numbers} of {shards_of(run)[1]}")
    return phrases
