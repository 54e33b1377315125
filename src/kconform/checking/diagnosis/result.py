"""What `diagnose` returns: a check's findings, and each attempt to explain them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from kconform.checking.diagnosis.evidence import Evidence, Outcome
from kconform.checking.known.issue import KnownIssue
from kconform.core.case import Case
from kconform.core.finding import LABELS, After, Finding
from kconform.core.patterns import Action
from kconform.core.reply import Reply
from kconform.core.result import Remedied, Status, Verdict

_COULD_NOT_TELL = "{issue.id} may be the cause, but a run without its ops cannot tell: {obstacle}"
#: The note that the user gets for a failed attempt, by its evidence. Other evidence gives none.
_NOTES = {
    Evidence.NOT_AS_PREDICTED: "these are not the wrong values that {issue.id} predicts",
    Evidence.VAGUE_DETAIL: (
        "{issue.id} excuses nothing: its `detail`, {issue.detail.pattern!r}, also matches "
        "unrelated messages; give it words of this one, or give the entry a `trace`"
    ),
    Evidence.LOOKUP_FAILED: "the ops of known issues could not be looked for: {obstacle}",
    Evidence.OUT_OF_RUNS: "not every known issue was tried, since {obstacle}",
    Evidence.REMEDY_CHANGES_VALUES: (
        "{issue.remedy} does not keep this model's values, and was not used"
    ),
    Evidence.RERUN_GAVE_OUT: _COULD_NOT_TELL,
    Evidence.RERUN_INCONCLUSIVE: _COULD_NOT_TELL,
    Evidence.PREDICTION_NOT_JUDGED: (
        "{issue.id} may be the cause, but its prediction could not be tested: {obstacle}"
    ),
}


@dataclass(frozen=True)
class Attempt:
    """One known issue, tried as the cause of one finding. A proved attempt is a cause."""

    finding: Finding
    issue: KnownIssue
    evidence: Evidence
    #: The Keras layers that hold the issue's ops, and their operators.
    layers: tuple[str, ...] = ()
    operators: tuple[str, ...] = ()
    #: The model with the issue's remedy, or with its ops cut out, where that says something new.
    rerun: Diagnosis | None = None
    #: For an undecided attempt: what was in the way, in words.
    obstacle: str = ""

    @property
    def outcome(self) -> Outcome:
        return self.evidence.outcome

    @property
    def note(self) -> str:
        return _NOTES.get(self.evidence, "").format(issue=self.issue, obstacle=self.obstacle)


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """A case, the worker's reply for it, and the attempts to explain its findings."""

    case: Case
    reply: Reply
    #: In the order in which they were made. A finding's attempts end with the first proved one.
    attempts: tuple[Attempt, ...] = ()

    @property
    def plain(self) -> Verdict:
        """The worker's verdict, before any known issue is considered."""
        return self.reply.verdict

    @cached_property
    def causes(self) -> tuple[Attempt, ...]:
        return tuple(each for each in self.attempts if each.outcome is Outcome.PROVED)

    @property
    def unexplained(self) -> tuple[Finding, ...]:
        """The findings without a cause, including those that only a rerun showed."""
        return self.verdict.new

    @cached_property
    def remedy_steps(self) -> tuple[Attempt, ...]:
        """The attempts whose remedies, one after another, give the best whole model.

        That is the one without findings that has the fewest remedies. If all have findings, it is
        the one with the most.
        """
        paths = self._remedy_paths(only_reported=False)
        clean = [path for path in paths if not _last_rerun(path).plain.findings]
        if clean:
            return min(
                clean, key=lambda p: (_last_rerun(p).plain.status is not Status.PASS, len(p))
            )
        reported = self._remedy_paths(only_reported=True)
        return max(reported, key=lambda path: len(_last_rerun(path).case.remedies), default=())

    @property
    def remedied(self) -> Diagnosis | None:
        """The whole model with the remedies of `remedy_steps`, or None if no remedy was tried."""
        return _last_rerun(self.remedy_steps) if self.remedy_steps else None

    @property
    def remedies(self) -> tuple[str, ...]:
        return self.remedied.case.remedies if self.remedied else ()

    @cached_property
    def verdict(self) -> Verdict:
        """The plain verdict with its causes marked, and with what the reruns showed."""
        findings = [self._marked(finding) for finding in self.plain.findings]
        own_issues = {finding.known for finding in findings}
        behind = {}
        for rerun in self.reruns:
            findings += (_shown_by(rerun.case, finding) for finding in rerun.unexplained)
            for finding in (*rerun.verdict.findings, *rerun.verdict.behind):
                if finding.known and finding.known not in own_issues and finding.kind not in LABELS:
                    behind[finding.known] = finding
        remedied = None
        if self.remedied:
            seen = self.remedied.plain
            remedied = Remedied(self.remedies, seen.aspects, seen.reason)
        return replace(
            self.plain.with_notes(*self._notes()),
            findings=tuple(dict.fromkeys(findings)),
            behind=tuple(behind.values()),
            remedied=remedied,
        )

    @cached_property
    def reruns(self) -> tuple[Diagnosis, ...]:
        """For each finding: the rerun of its cause, or else that of the last suspect with one."""
        reruns = (attempt.rerun for attempt in self._reported() if attempt.rerun)
        return tuple({rerun.case: rerun for rerun in reruns}.values())

    @property
    def cleared(self) -> Case:
        """The case once every known fault was remedied or cut out."""
        return self.reruns[0].cleared if self.reruns else self.case

    @property
    def smallest_unexplained(self) -> Case:
        """The case with the fewest known faults that was seen to have an unexplained finding."""
        for rerun in self.reruns:
            if rerun.unexplained:
                return rerun.smallest_unexplained
        return self.case

    @property
    def suspects(self) -> frozenset[str]:
        """The Keras operators that cause the known findings, here and in the reruns."""
        own = frozenset(operator for cause in self.causes for operator in cause.operators)
        return own.union(*(rerun.suspects for rerun in self.reruns))

    @property
    def log(self) -> str:
        """What the workers printed, in this run and in the reruns with an unexplained finding."""
        return self.reply.log + "".join(rerun.log for rerun in self.reruns if rerun.unexplained)

    def cause_of(self, finding: Finding) -> Attempt | None:
        return next((cause for cause in self.causes if cause.finding == finding), None)

    def _marked(self, finding: Finding) -> Finding:
        """Return the finding with the id and the layers of its cause, if it has one."""
        cause = self.cause_of(finding)
        if cause is None:
            return finding
        return replace(finding, known=cause.issue.id, layers=cause.layers or None)

    def _reported(self) -> list[Attempt]:
        """Return for each finding its cause, or else its last attempt that has a rerun."""
        by_finding = {}
        for attempt in self.attempts:
            if attempt.rerun or attempt.outcome is Outcome.PROVED:
                by_finding[attempt.finding] = attempt
        return list(by_finding.values())

    def _notes(self) -> Iterator[str]:
        for attempt in self.attempts:
            # Once a finding has its cause, all that matters is why it did not get the remedy.
            lost_its_remedy = attempt.evidence is Evidence.REMEDY_CHANGES_VALUES
            if attempt.note and (lost_its_remedy or self.cause_of(attempt.finding) is None):
                yield attempt.note
        for rerun in self.reruns:
            if rerun.unexplained:
                yield from rerun._notes()

    def _remedy_paths(self, only_reported: bool) -> Iterator[tuple[Attempt, ...]]:
        """Yield each chain of attempts that only applied remedies, and cut nothing out."""
        for attempt in self._reported() if only_reported else self.attempts:
            if attempt.rerun and attempt.rerun.case.reference() == self.case.reference():
                yield (attempt,)
                for path in attempt.rerun._remedy_paths(only_reported):
                    yield (attempt, *path)


def _last_rerun(path: tuple[Attempt, ...]) -> Diagnosis:
    """Return the last rerun of a chain of attempts."""
    rerun = path[-1].rerun
    assert rerun is not None
    return rerun


def _shown_by(rerun: Case, finding: Finding) -> Finding:
    """Return the finding, marked as one that only a rerun showed."""
    if finding.after:
        return finding
    remedied = bool(rerun.changes) and rerun.changes[-1].action is Action.REMEDY
    return replace(finding, after=After.REMEDY if remedied else After.CUT)
