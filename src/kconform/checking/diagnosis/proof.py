"""Decides whether a rerun proves that a known issue caused a finding.

That the finding is missing from a rerun proves nothing unless the rerun could have shown it.
"""

from __future__ import annotations

from dataclasses import replace

from kconform.checking.diagnosis.evidence import Evidence
from kconform.checking.diagnosis.result import Attempt, Diagnosis
from kconform.core.finding import BREAKDOWNS, LOST_IN_A_TRACE, Finding, Kind, Stage
from kconform.core.reason import Why
from kconform.core.reply import Reply
from kconform.core.result import Status, Verdict

#: A run that ended for one of these reasons says nothing, however far it came.
_GAVE_OUT = (Why.OUT_OF_MEMORY, Why.KILLED, Why.WORKER_LOST, Why.CANNOT_CHANGE)
_JUDGED = (Status.PASS, Status.FAIL)


def with_rerun_weighed(attempt: Attempt, first: Reply, own_symptom: bool) -> Attempt:
    """Return the attempt unchanged if its rerun shows the finding gone, else with other evidence.

    `first` is the run that showed the finding. `own_symptom` is false for a finding that the issue
    does not describe, but that its wrong shape may have led to.
    """
    finding, rerun = attempt.finding, attempt.rerun
    if rerun is None:
        # The ops were the whole model.
        return attempt
    if rerun.plain.why is Why.CANNOT_CHANGE:
        obstacle = str(rerun.plain.reason)
        return replace(attempt, evidence=Evidence.RERUN_GAVE_OUT, obstacle=obstacle, rerun=None)
    if rerun.plain.why in _GAVE_OUT or any(f.kind is Kind.TIMEOUT for f in rerun.unexplained):
        return _undecided(attempt, Evidence.RERUN_GAVE_OUT, rerun)
    came_back = any(replace(each, known=None) == finding for each in rerun.verdict.behind)
    if came_back and finding.kind not in BREAKDOWNS:
        return replace(attempt, evidence=Evidence.CAME_BACK)
    # If the remedy ended a breakdown, a new finding in the rerun is a second fault that the
    # breakdown hid. It casts no doubt on the first.
    remedied = attempt.evidence is Evidence.GONE_WITH_REMEDY
    ended_a_breakdown = remedied and own_symptom and finding.kind in BREAKDOWNS
    if rerun.unexplained and not ended_a_breakdown:
        return replace(attempt, evidence=Evidence.NEW_IN_RERUN)
    if not _would_have_shown(rerun, finding, first):
        return _undecided(attempt, Evidence.RERUN_INCONCLUSIVE, rerun)
    return attempt


def with_prediction_weighed(attempt: Attempt, first: Reply, verdict: Verdict) -> Attempt:
    """Return the attempt unchanged if the predicted values came out, else with other evidence."""
    if any(finding.kind in (Kind.VALUES, Kind.SHAPE) for finding in verdict.findings):
        return replace(attempt, evidence=Evidence.NOT_AS_PREDICTED)
    if _could_tell(verdict, attempt.finding.kind, attempt.finding, first):
        return attempt
    return replace(attempt, evidence=Evidence.PREDICTION_NOT_JUDGED, obstacle=_obstacle(verdict))


def misses_only_elsewhere(attempt: Attempt, first: Reply, verdict: Verdict) -> bool:
    """Return whether the prediction is right for the finding, and wrong only for other findings.

    Faults that lie in the ops which were cut out cannot be taken off apart from this one. Their
    outputs then miss the prediction, and each of them needs a proof of its own.
    """
    if attempt.rerun and attempt.rerun.causes:
        return False
    finding = attempt.finding
    others = {each.output for each in first.verdict.findings} - {finding.output, None}
    missed = {each.output for each in verdict.findings if each.kind in (Kind.VALUES, Kind.SHAPE)}
    compared = {each.output for each in verdict.margins}
    return bool(missed) and missed <= others and finding.output in compared


def _would_have_shown(rerun: Diagnosis, finding: Finding, first: Reply) -> bool:
    """Return whether the rerun, or one of its own reruns, could have shown the finding."""
    verdict = rerun.plain
    if verdict.why in _GAVE_OUT:
        return False
    if verdict.why is Why.NOTHING_LEFT:
        return True
    if finding.kind in BREAKDOWNS and _got_past(rerun, finding.stage):
        return True
    if finding.kind not in BREAKDOWNS and _judged(rerun, finding, first):
        return True
    # Another known issue stopped it early, so the answer lies in the rerun without that one.
    for cause in rerun.causes:
        if cause.rerun is None and cause.evidence is Evidence.GONE_WITH_CUT:
            return True
        if cause.rerun and _would_have_shown(cause.rerun, finding, first):
            return True
    return False


def _got_past(rerun: Diagnosis, stage: Stage) -> bool:
    """Return whether the route finished that stage, or broke down there in another way."""
    for finding in rerun.plain.findings:
        if finding.kind in BREAKDOWNS:
            return not finding.stage.is_before(stage)
    return stage.is_before(rerun.reply.reached)


def _judged(rerun: Diagnosis, finding: Finding, first: Reply) -> bool:
    """Return whether the rerun got as far as the first run, and judged the finding's aspect."""
    if rerun.reply.reached.is_before(first.reached):
        return False
    lost = rerun.case.changes and finding.kind in LOST_IN_A_TRACE
    return _could_tell(rerun.plain, Kind.VALUES if lost else finding.kind, finding, first)


def _could_tell(verdict: Verdict, aspect: Kind, finding: Finding, first: Reply) -> bool:
    """Return whether that aspect was judged, or is in doubt only for the model's other outputs."""
    # After a fall-back to the CPU no aspect passes, but the outputs were compared.
    if verdict.aspects.get(aspect) in _JUDGED or verdict.why is Why.FELL_BACK:
        return True
    if aspect is not Kind.VALUES or not verdict.doubted or finding.output is None:
        return False
    if not all(each in first.outputs for each in verdict.doubted):
        return False
    return finding.output not in verdict.doubted or _is_sharp_enough(verdict, finding, first)


def _is_sharp_enough(verdict: Verdict, finding: Finding, first: Reply) -> bool:
    """Return whether the rerun's allowance for the output is below the first run's error.

    If so, the rerun would have shown that error, even though it left the output in doubt.
    """
    errors = [each.error for each in first.verdict.margins if each.output == finding.output]
    allowances = [each.allowance for each in verdict.margins if each.output == finding.output]
    if not (errors and allowances) or errors[0] is None:
        return False
    return allowances[0] < errors[0]


def _undecided(attempt: Attempt, evidence: Evidence, rerun: Diagnosis) -> Attempt:
    """Return the attempt with that evidence, and with what ended the last of its reruns."""
    while rerun.reruns:
        rerun = rerun.reruns[0]
    return replace(attempt, evidence=evidence, obstacle=_obstacle(rerun.plain))


def _obstacle(verdict: Verdict) -> str:
    for finding in verdict.findings:
        if finding.kind in BREAKDOWNS:
            return f"{finding.kind} at {finding.stage}: {finding.detail}"
    return str(verdict.reason or "that aspect was not judged")
