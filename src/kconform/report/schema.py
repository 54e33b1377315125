"""Defines what the files of a report must hold, and reads what earlier releases wrote.

msgspec validates the files against these types.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Struct

from kconform.checking.explain.explanation import Explanation
from kconform.checking.known.alternatives import Fix
from kconform.core.backend import DEFAULT_BACKEND, qualified
from kconform.core.finding import PREFIXES, Finding, Kind
from kconform.core.fitness import Fitness, QuantizedFile
from kconform.core.options import frozen
from kconform.core.reason import OPENINGS, Reason, Why
from kconform.core.result import Margin, Remedied, Result, Status, Verdict
from kconform.core.sites import Site
from kconform.core.stack import Origin
from kconform.processes.description import FORMAT as FORMAT
from kconform.remedies import REMEDIES

_Positive = Annotated[int, msgspec.Meta(ge=1)]


class WrittenFile(Struct):
    """In an export's report: one file that it was asked to write."""

    name: str
    #: None if it was not written.
    size: int | None
    why: str | None = None
    #: For a quantized file: the route of its result, and how it was quantized.
    route: str | None = None
    quantized: QuantizedFile | None = None


class Exportable(Struct):
    """In a check's report: the export of all formats that pass, or that the remedies mend."""

    command: str
    extensions: list[str]


class AcceptedLosses(Struct):
    """In a night's baseline: the coverage that someone has agreed to do without."""

    #: Each is a case, a route and a device.
    checks: list[tuple[str, str, str]] = []
    #: The parts of a run that may be mostly inconclusive.
    doubts: list[str] = []


class RunPart(Struct, kw_only=True):
    """The fields of run.json that kconform reads back, for one run of pytest or of `check`."""

    started: str
    versions: dict[str, str]
    origins: dict[str, Origin] | None = None
    fixes: list[Fix] | None = None
    complete: bool = False
    stopped: str | None = None
    unreached: int | None = None
    shard: tuple[_Positive, _Positive] | None = None
    stack: str | None = None
    keras: int | None = None
    platform: str | None = None
    selection: list[str] | None = None
    exit_code: int | None = None
    export_command: str | None = None
    exportable: Exportable | None = None
    files: list[WrittenFile] | None = None


class IssueWords(Struct):
    """What a report records of a known issue that it met."""

    summary: str
    workaround: str | None
    upstream: str | None
    #: What the remedy does, in words. An early report lacks the key, whether there is one or not.
    remedy: str | None = None
    remedy_name: str | None = None
    #: Another route to the same format that is free of the issue.
    instead: str | None = None


class RunFile(RunPart):
    known_issues: dict[str, IssueWords]
    accepted_losses: AcceptedLosses | None = None
    parts: list[RunPart] = []
    #: In a report of several stacks: each one's own run.json, with the ids of its findings.
    stacks: Annotated[list[RunFile], msgspec.Meta(min_length=1)] = []
    findings: list[str] = []
    #: For each .jsonl file, by its path in the folder: how many lines it had when the run ended.
    lines: dict[str, int] = {}


class RemediedPart(Struct):
    remedies: tuple[str, ...]
    aspects: dict[Kind, Status]
    reason: str | None = None
    reason_code: str | None = None

    def remedied(self) -> Remedied:
        return Remedied(self.remedies, self.aspects, _reason(self.reason, self.reason_code))


class ResultLine(Struct):
    """One line of results.jsonl."""

    case: str
    family: str
    ops: tuple[str, ...]
    route: str
    device: str
    status: Status
    findings: tuple[Finding, ...]
    aspects: dict[Kind, Status]
    reason: str | None
    unjudged: int
    worst: Margin | None
    notes: tuple[str, ...]
    outputs: tuple[str | None, ...] = ()
    causes: tuple[str | None, ...] = ()
    suspects: tuple[str, ...] = ()
    sites: tuple[Site, ...] = ()
    drawn: bool | None = None
    options: dict[str, Any] = {}
    stack: str | None = None
    behind: tuple[Finding, ...] = ()
    remedied: RemediedPart | None = None
    fitness: Fitness | None = None
    reason_code: str | None = None
    evaluator_disagrees: bool = False
    backend: str = DEFAULT_BACKEND

    def result(self, line: bytes = b"") -> Result:
        findings = tuple(map(_with_facts, self.findings))
        verdict = Verdict(
            findings=findings,
            aspects=self.aspects,
            reason=_reason(self.reason, self.reason_code),
            unjudged=self.unjudged,
            margins=(self.worst,) if self.worst else (),
            notes=self.notes,
            outputs=self.outputs,
            behind=tuple(map(_without_prefix, self.behind)),
            remedied=self.remedied.remedied() if self.remedied else None,
            fitness=self.fitness,
            evaluator_disagrees=self.evaluator_disagrees,
        )
        if verdict.status is not self.status or len(self.causes) not in (0, len(findings)):
            raise ValueError("its status or causes do not agree with its findings and aspects")
        # Names recur in thousands of lines, so each is kept in memory once.
        return Result(
            case=sys.intern(self.case),
            family=sys.intern(self.family),
            ops=tuple(map(sys.intern, self.ops)),
            route=sys.intern(qualified(self.backend, self.route)),
            device=sys.intern(self.device),
            verdict=verdict,
            causes=self.causes,
            suspects=self.suspects,
            sites=self.sites,
            drawn=self.drawn,
            options=frozen(self.options),
            line=line,
        )


def explanation_from(data: Any) -> Explanation:
    """Return the explanation that a finding.json holds."""
    explanation = msgspec.convert(data, Explanation)
    # A merge writes to a folder of this name, so it must not lead anywhere else.
    if Path(explanation.id).name != explanation.id or explanation.id in ("", ".."):
        raise ValueError(f"{explanation.id!r} is not a finding's id")
    route = qualified(msgspec.convert(data.get("backend", DEFAULT_BACKEND), str), explanation.route)
    return replace(explanation, route=route, finding=_with_facts(explanation.finding))


def exportable_of(run: Mapping[str, Any]) -> Exportable | None:
    """Return the export that a check found possible. An earlier report has only the command."""
    if run.get("exportable"):
        return msgspec.convert(run["exportable"], Exportable)
    if command := run.get("export_command"):
        return Exportable(command, re.findall(r"\.\w+", command))
    return None


def remedy_name(words: Mapping[str, Any]) -> str | None:
    """Return the name of a known issue's remedy, if this kconform has that remedy.

    An earlier report has only the remedy's summary.
    """
    name: str | None = words.get("remedy_name")
    if name in REMEDIES:
        return name
    alike = (name for name, remedy in REMEDIES.items() if remedy.summary == words.get("remedy"))
    return next(alike, None)


def _reason(text: str | None, code: str | None) -> Reason | None:
    """Return a stored reason. The code is optional in format 1, where the opening words tell it."""
    if text is None:
        return None
    if code in list(Why):
        return Reason(Why(code), text)
    codes = (why for why, opening in OPENINGS.items() if text.startswith(opening))
    return Reason(next(codes, Why.OTHER), text)


def _without_prefix(finding: Finding) -> Finding:
    """Return the finding with `after` set. Format 1 stores that as the detail's first words."""
    for after, prefix in PREFIXES.items():
        if finding.detail.startswith(prefix):
            return replace(finding, detail=finding.detail.removeprefix(prefix), after=after)
    return finding


#: Release 0.1.0 wrote only a finding's detail. These give the fields that `diff` compares.
_RELEASED_WORDING = {
    Kind.ERROR: r"(?P<actual>(?P<exception>\w*).*?)(?: at the second batch size| in batch \d+)?$",
    Kind.NAMES: r"(?P<side>\w+) .* are (?P<renaming>[a-z' ]+) \[",
    Kind.DTYPE: r".*: expected (?P<expected>\w+), got (?P<actual>\w+)$",
}


def _with_facts(stored: Finding) -> Finding:
    """Return the finding with the fields filled in that an early report has only in its detail."""
    finding = _without_prefix(stored)
    if finding.kind is Kind.ERROR and not isinstance(finding.actual, (str, type(None))):
        raise ValueError("the `actual` of an error must be its message")
    if finding.actual is not None or finding.kind not in _RELEASED_WORDING:
        return finding
    match = re.match(_RELEASED_WORDING[finding.kind], finding.detail, re.DOTALL)
    facts: dict[str, Any] = match.groupdict() if match else {}
    if side := facts.pop("side", None):
        facts["renaming"] = f"{side} {facts['renaming']}"
    return replace(finding, **facts)
