"""Has a worker search a model's domain, and marks the findings that only its probes show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kconform.checking.diagnosis.runner import Runner
from kconform.core.domain import Probe, Ranges, Search, range_flags
from kconform.core.finding import BREAKDOWNS, Finding, Kind, Stage
from kconform.core.reason import Reason, Why
from kconform.core.reply import Reply
from kconform.core.result import Status, Verdict
from kconform.core.route import Check

#: Probes that cost a worker its life, or whose fault does not repeat, are left out up to here.
MOST_SKIPPED = 4


@dataclass(frozen=True)
class Found:
    """What a search came to."""

    #: The calls that show a fault. Empty if none does.
    probes: tuple[Probe, ...] = ()
    findings: tuple[Finding, ...] = ()
    #: Set if the search could not be made.
    doubt: Reason | None = None


def is_worth_searching(check: Check, reply: Reply) -> bool:
    """Return whether the samples were run, and left the values and shapes without a finding."""
    verdict = reply.verdict
    if check.route.trains or check.case.graph_mode or reply.reached is not Stage.COMPARE:
        return False
    wrong = any(f.kind in BREAKDOWNS | {Kind.VALUES, Kind.SHAPE} for f in verdict.findings)
    judged = verdict.aspects.get(Kind.VALUES) is Status.PASS or verdict.why is Why.BLIND
    return judged and not wrong


def search(check: Check, runner: Runner, asked: Search | None = None) -> Found:
    """Look for the first probe on which the check's artifact is wrong."""
    asked = asked or Search()
    while True:
        reply = runner.run(replace(check, search=asked))
        verdict = reply.verdict
        if verdict.status is Status.PASS:
            return Found()
        if verdict.findings and reply.probes:
            return Found(reply.probes, verdict.findings)
        if not reply.probes or len(asked.skipped) >= MOST_SKIPPED:
            why = verdict.findings[0].detail if verdict.findings else verdict.reason
            text = f"other inputs could not be tried: {why}"
            return Found(doubt=Reason(verdict.why or Why.OTHER, text))
        asked = replace(asked, skipped=(*asked.skipped, reply.probes[-1]))


def ranges_without(check: Check, found: Found, runner: Runner) -> Ranges:
    """Return ranges for the inputs at fault with which the artifact passes the search, if any."""
    if len(found.probes) != 1 or not found.probes[0].ranges:
        return ()
    return runner.run(replace(check, search=Search(narrow=found.probes[0]))).ranges


def marked(verdict: Verdict, unsearched: Sequence[Finding], ranges: Ranges) -> Verdict:
    """Return the verdict of a case with probes, with its other findings marked as searched."""
    before = {(finding.kind, finding.stage, finding.detail) for finding in unsearched}
    advice = f"; {' '.join(range_flags(ranges))} rules it out" if ranges else ""

    def mark(finding: Finding, ending: str = "") -> Finding:
        if (finding.kind, finding.stage, finding.detail) in before:
            return finding
        return replace(finding, searched=True, detail=finding.detail + ending)

    findings = tuple(mark(finding, advice) for finding in verdict.findings)
    return replace(verdict, findings=findings, behind=tuple(map(mark, verdict.behind)))
