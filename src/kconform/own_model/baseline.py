"""The findings that a team has accepted for a model, and how a check differs from them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kconform.checking.explain.fault import Fault
from kconform.core.finding import LABELS, Finding, Kind
from kconform.core.result import Result, Status, Verdict
from kconform.own_model.privacy import public_result

#: How far a check got: its values were compared, with remedies if need be, or only the rest.
VALUES, NO_VALUES = "values", "no values"
#: Keras numbers the layers that have no name of their own, by how many the process has made.
_COUNTER = re.compile(r"(_\d+)+$")


class Names(NamedTuple):
    """What identifies a model. An input or output without a name is written as its place."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    def __str__(self) -> str:
        return f"({', '.join(self.inputs)}) -> ({', '.join(self.outputs)})"


class Mark(NamedTuple):
    """What identifies a finding. No value is part of it, so retraining changes nothing."""

    #: The route and the device.
    place: str
    kind: str
    #: A known issue's id, or the symptom of a fault that has no entry.
    cause: str
    #: The layer with a known issue's ops, or else the output that is wrong, or nothing.
    layer: str

    def __str__(self) -> str:
        where = f", in {self.layer}" if self.layer else ""
        return f"{self.place}: {self.kind}, {self.cause}{where}"


@dataclass(frozen=True)
class Baseline:
    names: Names
    #: For each route and device that was judged: VALUES or NO_VALUES.
    judged: Mapping[str, str]
    #: How often each mark occurs. Layers that Keras named share a mark, since their numbers mean
    #: nothing.
    findings: Counter[Mark]

    @classmethod
    def of(cls, names: Names, results: Sequence[Result], ignored: Collection[Kind]) -> Baseline:
        judged = {_place(each): how for each in results if (how := _how_far(each.verdict))}
        marks = (mark for each in results for mark in marks_of(each) if mark.kind not in ignored)
        return cls(names, judged, Counter(marks))


@dataclass(frozen=True)
class BaselineMatch:
    """How a check differs from its baseline."""

    new: Sequence[Mark] = ()
    fixed: Sequence[Mark] = ()
    #: The routes and devices that were judged and no longer are, each with the reason.
    lost: Mapping[str, str] = field(default_factory=dict)
    accepted: int = 0

    @property
    def failures(self) -> list[str]:
        lost = (f"{place}: no longer judged: {why}" for place, why in self.lost.items())
        return [*map(str, self.new), *lost]

    def is_news(self, result: Result) -> bool:
        """Return whether the result has a new finding, or is no longer judged."""
        return _place(result) in {*self.lost, *(mark.place for mark in self.new)}


def compare(
    old: Baseline, now: Baseline, results: Sequence[Result], ignored: Collection[Kind]
) -> BaselineMatch:
    new = sorted(now.findings - old.findings)
    verdicts = {_place(result): result.verdict for result in results}
    # A new error keeps the values from being judged. It already fails, so the place is not also
    # lost.
    failing = {mark.place for mark in new if mark.kind not in LABELS}
    lost = {
        place: _why_not_judged(verdicts.get(place))
        for place, how in old.judged.items()
        if now.judged.get(place) not in (VALUES, how) and place not in failing
    }
    fixed = [
        mark
        for mark in sorted(old.findings - now.findings)
        if mark.kind not in ignored and now.judged.get(mark.place) == VALUES
    ]
    return BaselineMatch(new, fixed, lost, accepted=len(now.findings) - len(new))


def marks_of(result: Result) -> Iterator[Mark]:
    """Yield a mark for each layer of each finding, also of those that only show after a remedy."""
    verdict = public_result(result).verdict
    marks = set()
    for finding in (*verdict.findings, *verdict.behind):
        output = f"the output {finding.output}" if finding.output else ""
        for layer in finding.layers or [output]:
            marks.add(Mark(_place(result), finding.kind.value, _cause(finding), layer))
    return (mark._replace(layer=_without_counters(mark.layer)) for mark in marks)


def _place(result: Result) -> str:
    return f"{result.route}/{result.device}"


def _cause(finding: Finding) -> str:
    if finding.known:
        return finding.known
    # An error's mark is a pattern, whose escapes would only trouble a reader.
    symptom = Fault.of(finding).mark.replace("\\b", "").replace("\\", "").replace(".*", " ... ")
    return f"no known issue, at {finding.stage}" + (f": {symptom}" if symptom else "")


def _without_counters(layer: str) -> str:
    """Return a layer, as in `block/dense_3 (layers.Dense)`, without the numbers that Keras adds."""
    path, bracket, kind = layer.rpartition(" (")
    if not bracket:
        return layer
    *holders, name = path.split("/")
    plain = _COUNTER.sub("", name)
    operator = kind.removesuffix(")")
    after_its_class = plain.replace("_", "") == operator.split(".")[-1].replace("_", "").lower()
    is_function = operator == "getitem" or ("." in operator and not operator.startswith("layers."))
    names = [_COUNTER.sub("", each) for each in holders]
    names.append(plain if after_its_class or is_function else name)
    return f"{'/'.join(names)} ({kind}"


def _how_far(verdict: Verdict) -> str | None:
    aspects = (verdict.aspects, verdict.remedied.aspects if verdict.remedied else {})
    if any(each.get(Kind.VALUES) in (Status.PASS, Status.FAIL) for each in aspects):
        return VALUES
    return NO_VALUES if verdict.status in (Status.PASS, Status.FAIL) else None


def _why_not_judged(verdict: Verdict | None) -> str:
    if verdict is None:
        return "this run does not have that route and device"
    reason = verdict.reason or (verdict.remedied and verdict.remedied.reason)
    return str(reason or "its values were not compared")
