"""Describes what a remedy costs an exported file, with the slowdown that was measured for it."""

from __future__ import annotations

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from kconform.remedies import REMEDIES

#: By remedy and extension: how many times as long its ops take with it.
SLOWDOWNS = Path(__file__).with_name("slowdowns.json")
#: Only a slowdown above this is mentioned.
_NOTABLE_SLOWDOWN = 1.5


@cache
def slowdowns() -> dict[str, dict[str, float]]:
    return dict(json.loads(SLOWDOWNS.read_bytes()))


def price_of(remedy: str, extensions: Iterable[str]) -> str:
    """Return what a remedy costs files with these extensions, in words, or "" if nothing."""
    measured = slowdowns().get(remedy, {})
    ratios = [
        f"{measured[extension]:g} times as long in {extension}"
        for extension in extensions
        if measured.get(extension, 1) > _NOTABLE_SLOWDOWN
    ]
    timed = f"In the benchmark, such ops take {', '.join(ratios)}." if ratios else None
    return " ".join(filter(None, [REMEDIES[remedy].price, timed]))
