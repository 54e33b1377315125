"""Compares a witness's wrong answer with the one that its known issue records in `gives`."""

from __future__ import annotations

import math
import platform
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from kconform.core.finding import Finding, Kind

#: Runtimes choose their kernels by these, so a fault in a kernel may give other values on each.
PROCESSORS = ("avx512", "avx2", "arm64")
ANY_PROCESSOR = "any"
#: The share by which a float may differ from the recorded one.
TOLERANCE = 2e-3
_CPUINFO = Path("/proc/cpuinfo")
#: For each kind of processor, the answers that were seen on it.
Pins = Mapping[str, Sequence[Sequence[float]]]


@cache
def this_processor() -> str:
    if platform.machine().lower() in ("arm64", "aarch64"):
        return "arm64"
    flags = _CPUINFO.read_text().split() if _CPUINFO.exists() else []
    if "avx512f" in flags:
        return "avx512"
    return "avx2" if "avx2" in flags else "other"


def wrong_answer(finding: Finding) -> list[float]:
    """Return a finding's wrong shape or first wrong values, or nothing for another kind."""
    if finding.kind is Kind.SHAPE and isinstance(finding.actual, (list, tuple)):
        return [-1 if size is None else size for size in finding.actual]
    if finding.kind is not Kind.VALUES or finding.locus.text:
        return []
    words = ({"True": "1", "False": "0"}.get(word, word) for word in finding.locus.given)
    return [int(word) if word.lstrip("-").isdecimal() else float(word) for word in words]


def as_pinned(pins: Pins, finding: Finding) -> bool:
    """Return whether the finding gives a recorded answer, or none is recorded for this processor.

    A recorded answer may leave out the last values.
    """
    answers = pins.get(this_processor()) or pins.get(ANY_PROCESSOR)
    given = wrong_answer(finding)
    if not answers or not given:
        return True
    return any(
        len(each) <= len(given) and all(map(_near, each, given))
        for each in answers
        if finding.kind is Kind.VALUES or len(each) == len(given)
    )


def _near(pinned: float, given: float) -> bool:
    if isinstance(pinned, int) and isinstance(given, int):
        return pinned == given
    both_nan = math.isnan(pinned) and math.isnan(given)
    return both_nan or math.isclose(pinned, given, rel_tol=TOLERANCE)
