"""What a run ran on and how much of its work it did, from its run.json."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from typing import Any

import msgspec

from kconform.core.stack import Origin, labels

Run = Mapping[str, Any]


def versions_of(run: Run, paths: bool = True) -> dict[str, str]:
    """Return a run's versions. That of a fork says which it is, and with `paths` also where."""
    origins = msgspec.convert(parts_of(run)[0].get("origins") or {}, dict[str, Origin])
    return labels(run["versions"], origins, paths)


def parts_of(run: Run) -> list[Run]:
    """The runs of pytest behind a report: itself, unless it was merged."""
    return list(run.get("parts") or [run])


def shards_of(run: Run) -> tuple[frozenset[int], int]:
    """The shards that a report has, and how many there are. A whole run is 1 of 1."""
    shards = [part.get("shard") or (1, 1) for part in parts_of(run)]
    return frozenset(index for index, _ in shards), shards[0][1]


def missing_shards(run: Run) -> list[int]:
    present, count = shards_of(run)
    return [index for index in range(1, count + 1) if index not in present]


def cut_short(run: Run) -> bool:
    return not all(part.get("complete") for part in parts_of(run))


def out_of_time(run: Run) -> bool:
    """Whether the budget left fixed tests unfinished. Stopping generated rounds does not count."""
    return any(p.get("stopped") == "budget" and p.get("unreached") != 0 for p in parts_of(run))


def selection_of(run: Run) -> str:
    """The arguments that kept a run to some of its profile's tests, as they would be typed."""
    given = (shlex.join(part.get("selection") or ()) for part in parts_of(run))
    return "; ".join(filter(None, dict.fromkeys(given)))


def shortfalls(run: Run) -> list[str]:
    """Why checks may be missing. Each phrase follows the run's name."""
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
