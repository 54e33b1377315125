"""Has a worker search a model's domain, and marks the findings that only its probes show."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kconform.checking.diagnosis.runner import Runner
from kconform.core.domain import Probe, Ranges, Search, range_flags
from kconform.core.finding import BREAKDOWNS, WRONG_ANSWERS, Finding, Kind, Stage
from kconform.core.reason import Reason, Why
from kconform.core.reply import Reply
from kconform.core.result import Status, Verdict
from kconform.core.route import Check

#: The most probes that a search skips, as when one kills its worker or its fault does not repeat.
MOST_SKIPPED = 4
_DEATHS = (Kind.CRASH, Kind.TIMEOUT)


@dataclass(frozen=True)
class Found:
    """The result of a search."""

    #: The calls that show a fault. Empty if none does.
    probes: tuple[Probe, ...] = ()
    findings: tuple[Finding, ...] = ()
    #: Set if the search could not be made.
    doubt: Reason | None = None


def is_worth_searching(check: Check, reply: Reply) -> bool:
    """Return whether the samples were run and showed no wrong value or shape, and no breakdown."""
    verdict = reply.verdict
    if check.route.trains or check.case.graph_mode or reply.reached is not Stage.COMPARE:
        return False
    wrong = any(f.kind in WRONG_ANSWERS for f in verdict.findings)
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
        # A runtime may refuse an empty axis, but must not be silently wrong on it.
        refused = any(probe.is_empty for probe in reply.probes) and all(
            finding.kind in BREAKDOWNS for finding in verdict.findings
        )
        if verdict.findings and reply.probes and not refused:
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


def marked(verdict: Verdict, found: Found, ranges: Ranges = ()) -> Verdict:
    """Return the verdict with advice on each finding that only the probes show.

    The advice names the `--range` flags that rule the fault out, if there are any.
    """
    advice = f"; {' '.join(range_flags(ranges))} rules it out" if ranges else ""

    def mark(finding: Finding) -> Finding:
        # A dead worker cannot name the call. It survived the samples, so a probe is to blame.
        if finding.kind in _DEATHS and finding.stage is Stage.RUN:
            finding = replace(
                finding, searched=True, detail=finding.detail + found.probes[-1].where
            )
        return replace(finding, detail=finding.detail + advice) if finding.searched else finding

    findings = tuple(map(mark, verdict.findings))
    behind = tuple(map(mark, verdict.behind))
    return replace(verdict, findings=findings, behind=behind)
