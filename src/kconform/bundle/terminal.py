"""Prints the results of `verify.py`."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from kconform.core.backend import qualified
from kconform.core.result import Status
from kconform.core.text import milliseconds, printable

Line = Mapping[str, Any]


def show_result(line: Line, of_many: bool, count: str) -> None:
    """Print one result.

    With `of_many`, as for the suite's bundle, there are too many to list. A terminal then gets only
    a progress line with `count`.
    """
    if of_many:
        if sys.stderr.isatty():
            print(f"\x1b[K[{count}] {_place(line)}", end="\r", file=sys.stderr)
        return
    timing = f", {milliseconds(line['latency'])} a call" if line.get("latency") else ""
    print(printable(f"{_place(line)}: {line['status']}{timing}"))
    findings = (f"{each['kind']}: {each['detail']}" for each in line["findings"])
    for text in filter(None, (*findings, line["reason"], *line["notes"])):
        print(f"  {printable(text)}")


def show_summary(lines: Sequence[Line], absent: Mapping[tuple[str, str], str | None]) -> None:
    places: dict[str, list[Line]] = defaultdict(list)
    for line in lines:
        places[_place(line)].append(line)
    if len(places) < len(lines):
        for place, own in places.items():
            print(printable(f"{place}: {_tally(own)}"))
    if differing := sum(bool(line.get("evaluator_disagrees")) for line in lines):
        print(f"kconform's evaluator disagrees with Core ML in {differing} checks")
    reasons: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (toolchain, device), why in absent.items():
        if why:
            reasons[toolchain, why].append(device)
    for (toolchain, why), devices in reasons.items():
        print(printable(f"skipped {toolchain} on {', '.join(devices)}: {why}"))


def _place(line: Line) -> str:
    return f"{qualified(line['backend'], line['route'])}/{line['device']}"


def _tally(lines: Sequence[Line]) -> str:
    counts = Counter(line["status"] for line in lines)
    text = ", ".join(f"{counts[each.value]} {each}" for each in Status if counts[each.value])
    times = [line["latency"] for line in lines if line.get("latency")]
    return f"{text}; the median call takes {milliseconds(median(times))}" if times else text
