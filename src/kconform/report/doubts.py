"""Finds the parts of a run in which so much is inconclusive that a green would say nothing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kconform.core.finding import LABELS, Kind
from kconform.core.result import Result, Status, Verdict

#: Among fewer checks than this, most may be inconclusive by chance.
_ENOUGH = 10


@dataclass(frozen=True)
class Doubt:
    #: Which checks it is about, as in `drawn checks on onnx/cpu`.
    part: str
    inconclusive: int
    of: int
    #: Whether it keeps the run from being green. That takes enough checks, from the whole run.
    decisive: bool

    def __str__(self) -> str:
        return f"{self.inconclusive:,} of {self.of:,} {self.part} are inconclusive"


def is_inconclusive(verdict: Verdict) -> bool:
    """Return whether the values are in doubt. A finding about names does not count as a verdict."""
    in_doubt = verdict.aspects.get(Kind.VALUES) is Status.INCONCLUSIVE
    return in_doubt and all(finding.kind in LABELS for finding in verdict.findings)


def doubts(results: Iterable[Result]) -> list[Doubt]:
    """Return the doubts about the whole run, or if it has none, about each route and device."""
    ran = [r for r in results if r.verdict.status is not Status.SKIPPED and not r.is_own_error]
    drawn = [result for result in ran if result.drawn]
    found = [_doubt("checks", ran, whole=True), _doubt("drawn checks", drawn, whole=True)]
    if not any(found):
        for place in dict.fromkeys((result.route, result.device) for result in drawn):
            there = [result for result in drawn if (result.route, result.device) == place]
            found.append(_doubt(f"drawn checks on {'/'.join(place)}", there, whole=False))
    return [doubt for doubt in found if doubt]


def _doubt(part: str, results: Sequence[Result], whole: bool) -> Doubt | None:
    count = sum(is_inconclusive(result.verdict) for result in results)
    most = len(results) >= _ENOUGH and 2 * count > len(results)
    if most or (whole and 0 < count == len(results)):
        return Doubt(part, count, len(results), decisive=whole and most)
    return None
