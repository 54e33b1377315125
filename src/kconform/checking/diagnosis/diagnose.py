"""Tells known findings from new ones. It only decides; a `Runner` does the conversions.

A known issue has to prove that it explains a finding. The check runs again with the issue's remedy
or, where there is none, with its ops cut out. That rerun is diagnosed in turn, so a model's faults
come off one by one until none is left or one is new.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kconform.backends import BACKENDS
from kconform.checking.diagnosis import proof, variations
from kconform.checking.diagnosis.evidence import Evidence, Outcome
from kconform.checking.diagnosis.result import Attempt, Diagnosis
from kconform.checking.diagnosis.runner import CachedRunner, Runner
from kconform.checking.known.issue import KnownIssue
from kconform.core.case import Case
from kconform.core.finding import BREAKDOWNS, LABELS, Finding, Kind
from kconform.core.patterns import Action, Pattern, TraceChange
from kconform.core.reason import Why
from kconform.core.reply import Lookup, Reply
from kconform.core.result import Status, Verdict
from kconform.core.route import Check
from kconform.routes import ROUTES, as_its_device_takes

#: After this many conversions, what is still unexplained is new. A fault that is in every model
#: would otherwise be tried against the suspects in every order.
MOST_RUNS = 40
#: With this evidence the remedy has settled nothing, so the issue's ops are cut out next.
_NEED_A_CUT = (
    Evidence.REMEDY_DOES_NOT_FIT,
    Evidence.REMEDY_CHANGES_VALUES,
    Evidence.RERUN_INCONCLUSIVE,
)
_SIZED_BY_VALUES = Pattern(("Unique*", "Where", "NonMaxSuppression*"))


def diagnose(check: Check, issues: Sequence[KnownIssue], run: Runner) -> Diagnosis:
    """Run a check, and try each of its findings against the issues until one is proved."""
    return _Search(check, issues, run).diagnose(check.case)


class _Search:
    """Diagnoses one check's case and its variations, and caches each diagnosis."""

    def __init__(self, check: Check, issues: Sequence[KnownIssue], runner: Runner) -> None:
        self.check = check
        self.runner = CachedRunner(runner)
        self.issues = issues
        self._diagnoses: dict[Case, Diagnosis] = {}

    def run(self, case: Case) -> Reply:
        return self.runner.run(replace(self.check, case=case))

    def diagnose(self, case: Case) -> Diagnosis:
        if case not in self._diagnoses:
            reply = self.run(case)
            attempts = []
            for finding in reply.verdict.findings:
                issues = [i for i in self.issues if i.fits(reply.facts) and i.may_explain(finding)]
                for attempt in _Inquiry(self, case, finding).attempts(issues):
                    attempts.append(attempt)
                    if attempt.outcome is Outcome.PROVED:
                        break
            self._diagnoses[case] = Diagnosis(case, reply, tuple(attempts))
        return self._diagnoses[case]


class _Inquiry:
    """The attempts to explain one finding of one case."""

    def __init__(self, search: _Search, case: Case, finding: Finding) -> None:
        self._search = search
        self._route = search.check.route
        self._case = case
        self._finding = finding
        self._reply = search.run(case)
        self._sites = case.graph.sites() if case.graph else self._reply.sites

    def attempts(self, issues: Sequence[KnownIssue]) -> Iterator[Attempt]:
        """Yield an attempt for each issue that may explain the finding, the cheapest first."""
        described = [issue for issue in issues if issue.describes(self._finding)]
        for issue in described:
            if not issue.names_ops:
                yield self._by_signature(issue)
        for issue in sorted(described, key=lambda issue: issue.remedy is None):
            if issue.names_ops:
                yield from self._by_rerun(issue, own_symptom=True)
        if self._finding.kind in LABELS:
            return
        # A wrong shape breaks what comes after it, in as many ways as there are operators.
        for issue in issues:
            if Kind.SHAPE in issue.kinds and issue.names_ops and issue not in described:
                yield from self._by_rerun(issue, own_symptom=False)
        # And wrong values give a wrong shape behind an op whose size depends on them.
        if self._finding.kind is Kind.SHAPE and self._located(_SIZED_BY_VALUES).layers:
            for issue in issues:
                if issue.kinds == (Kind.VALUES,) and issue.names_ops:
                    yield from self._by_rerun(issue, own_symptom=False)

    def _by_signature(self, issue: KnownIssue) -> Attempt:
        """Accept an issue that names no ops, because its `detail` matches the finding.

        If it has a remedy, the model is rerun with that, to show any faults that this one hides.
        """
        if issue.vague:
            return Attempt(self._finding, issue, Evidence.VAGUE_DETAIL)
        if issue.remedy in self._case.remedies:
            return Attempt(self._finding, issue, Evidence.STAYED)
        rerun = None
        if issue.remedy:
            rerun = self._search.diagnose(variations.remedied(self._case, issue, self._route))
            if rerun.plain.why is Why.CANNOT_CHANGE:
                rerun = None
        return Attempt(self._finding, issue, Evidence.SIGNATURE, rerun=rerun)

    def _by_rerun(self, issue: KnownIssue, own_symptom: bool) -> Iterator[Attempt]:
        """Try an issue that names ops by rerunning the model, if the model has those ops.

        `own_symptom` is false for a finding that the issue does not describe, but that its wrong
        shape or values may have led to.
        """
        if TraceChange(Action.CUT, issue.trace) in self._case.changes:
            return
        if len(self._search.runner.replies) >= MOST_RUNS:
            obstacle = f"a check gets at most {MOST_RUNS} conversions"
            yield Attempt(self._finding, issue, Evidence.OUT_OF_RUNS, obstacle=obstacle)
            return
        lookup = self._look_up(issue)
        keys = issue.locate(self._sites)
        if lookup.failure:
            obstacle = lookup.failure.text
            yield Attempt(self._finding, issue, Evidence.LOOKUP_FAILED, obstacle=obstacle)
            return
        if not lookup.layers and not keys:
            return
        if not own_symptom and not self._shows_at_its_ops(issue):
            return
        operators = [kind for layer in lookup.layers for _, kind in layer]
        operators += [site.op for site in self._sites if site.key in keys]
        for attempt in self._by_remedy_or_cut(issue, own_symptom):
            if attempt.issue is issue:
                attempt = replace(attempt, layers=lookup.layer_names, operators=tuple(operators))
            yield attempt

    def _look_up(self, issue: KnownIssue) -> Lookup:
        return self._located(issue.trace) if issue.trace else Lookup()

    def _located(self, pattern: Pattern) -> Lookup:
        """Find these TensorFlow ops in the trace that the route converts."""
        if self._case.graph_mode or not BACKENDS[self._route.backend].traces:
            return Lookup()
        case = variations.changed(self._narrowed, None, self._route)
        check = as_its_device_takes(replace(self._search.check, case=case))
        return self._search.runner.locate(check.case, pattern)

    @property
    def _narrowed(self) -> Case:
        """The case with only the finding's batch, since a cut keeps a tensor for each batch."""
        return self._case.at_batch(self._finding.locus.batch)

    def _shows_at_its_ops(self, issue: KnownIssue) -> bool:
        """Return whether the issue's fault shows when its ops' results are the outputs."""
        if any(change.action is Action.END for change in self._case.changes):
            return False
        start = variations.ended_at(self._narrowed, issue, self._sites, self._route)
        if start is None:
            return False
        return any(cause.issue.id == issue.id for cause in self._search.diagnose(start).causes)

    def _by_remedy_or_cut(self, issue: KnownIssue, own_symptom: bool) -> Iterator[Attempt]:
        """Try the issue's remedy, and cut its ops out if there is none or it settles nothing.

        The remedy comes first, since it leaves the whole model to be judged.
        """
        if issue.remedy is None:
            yield self._by_cut(issue, own_symptom)
            return
        by_remedy = self._by_remedy(issue, own_symptom)
        yield by_remedy
        stayed = by_remedy.evidence is Evidence.STAYED
        # A finding that outlasts the remedy may have another cause in the same ops. So all of them
        # are cut out only if an error's message or a prediction ties it to the issue.
        tied = self._finding.kind in BREAKDOWNS or issue.prediction is not None
        if by_remedy.evidence in _NEED_A_CUT or (stayed and tied):
            yield self._by_cut(issue, own_symptom)
        elif stayed and (rest := self._with_missed_ops(issue)):
            yield rest._by_cut(issue, own_symptom)

    def _with_missed_ops(self, issue: KnownIssue) -> _Inquiry | None:
        """Return the inquiry into the remedied case, if the remedy left only some of the ops."""
        rest = self
        if not variations.has_had_its_turn(self._case, issue):
            remedied = variations.remedied(self._case, issue, self._route)
            rest = _Inquiry(self._search, remedied, self._finding)
        whole = _Inquiry(self._search, self._search.check.case, self._finding)
        left, at_first = (len(each._look_up(issue).layers) for each in (rest, whole))
        return rest if 0 < left < at_first else None

    def _by_remedy(self, issue: KnownIssue, own_symptom: bool) -> Attempt:
        if variations.has_had_its_turn(self._case, issue):
            return Attempt(self._finding, issue, Evidence.STAYED)
        case = variations.remedied(self._case, issue, self._route)
        verdict = self._search.run(case).verdict
        if verdict.why is Why.CANNOT_CHANGE:
            return Attempt(self._finding, issue, Evidence.REMEDY_DOES_NOT_FIT)
        if self._finding in verdict.findings:
            return Attempt(self._finding, issue, Evidence.STAYED)
        rerun = self._search.diagnose(case)
        if rerun.unexplained and (self._is_wrong_in_tensorflow(case) or self._only_rounds(rerun)):
            return Attempt(self._finding, issue, Evidence.REMEDY_CHANGES_VALUES)
        gone = Attempt(self._finding, issue, Evidence.GONE_WITH_REMEDY, rerun=rerun)
        return self._tested(gone, own_symptom)

    def _is_wrong_in_tensorflow(self, case: Case) -> bool:
        """Return whether a remedied case has findings even as a plain `tf.function`."""
        reply = self._search.runner.run(Check(case, ROUTES["concrete"], "cpu"))
        return bool(reply.verdict.findings)

    def _only_rounds(self, remedied: Diagnosis) -> bool:
        """Return whether a remedied case's wrong values are within the rounding of its own ops.

        In fp16, the ops of a remedy can round far more than the one that they replace.
        """
        if not any(f.kind is Kind.VALUES for f in remedied.plain.findings):
            return False
        verdict = self._judged_against(remedied.case, remedied.case)
        return verdict.aspects.get(Kind.VALUES) is Status.PASS

    def _by_cut(self, issue: KnownIssue, own_symptom: bool) -> Attempt:
        case = variations.without(self._narrowed, issue, self._sites, self._route)
        if case and self._finding in self._search.run(case).verdict.findings:
            return self._after_staying(issue, case)
        rerun = self._search.diagnose(case) if case else None
        gone = Attempt(self._finding, issue, Evidence.GONE_WITH_CUT, rerun=rerun)
        attempt = self._tested(gone, own_symptom)
        if own_symptom and self._is_too_coarse(attempt) and self._shows_at_its_ops(issue):
            return replace(gone, evidence=Evidence.SHOWN_AT_ITS_OPS)
        return attempt

    def _is_too_coarse(self, attempt: Attempt) -> bool:
        """Return whether quantization leaves the finding's output unjudged even without the ops.

        Some models cannot be quantized usefully, with or without the fault.
        """
        if not self._route.quantize or attempt.evidence is not Evidence.RERUN_INCONCLUSIVE:
            return False
        return attempt.rerun is not None and self._finding.output in attempt.rerun.plain.doubted

    def _after_staying(self, issue: KnownIssue, rest: Case) -> Attempt:
        """Refute an issue whose finding outlasted the cut, unless another known crash explains it.

        Crashes have no message to tell them apart, so removing one of two changes nothing visible.
        """
        if self._finding.kind is Kind.CRASH and rest != self._case:
            rerun = self._search.diagnose(rest)
            cause = rerun.cause_of(self._finding)
            if cause and not rerun.unexplained:
                return replace(cause, evidence=Evidence.KNOWN_CRASH_IN_REST, rerun=rerun)
        return Attempt(self._finding, issue, Evidence.STAYED)

    def _tested(self, gone: Attempt, own_symptom: bool) -> Attempt:
        """Return a proved attempt, unless its rerun or the issue's prediction speaks against it."""
        attempt = proof.with_rerun_weighed(gone, self._reply, own_symptom)
        predicts = own_symptom and gone.issue.prediction and self._finding.kind not in BREAKDOWNS
        if attempt.outcome is not Outcome.PROVED or not predicts:
            return attempt
        cleared = attempt.rerun.cleared if attempt.rerun else self._case
        faulty, predicted = variations.with_only_this_fault(self._case, cleared, gone.issue)
        verdict = self._judged_against(faulty, predicted)
        if verdict.why is Why.NOTHING_LEFT and attempt.rerun:
            # The other faults lie in the same ops and cannot be cut out, so they are predicted too.
            issues = [gone.issue, *(cause.issue for cause in attempt.rerun.causes)]
            whole = variations.changed(self._case, None, self._route)
            verdict = self._judged_against(self._case, variations.predicted(whole, issues))
        elif hidden := self._hidden_faults(verdict):
            verdict = self._judged_against(faulty, variations.predicted(predicted, hidden))
        elif proof.misses_only_elsewhere(attempt, self._reply, verdict):
            return attempt
        return proof.with_prediction_weighed(attempt, self._reply, verdict)

    def _hidden_faults(self, against_prediction: Verdict) -> list[KnownIssue]:
        """Return the other issues with a prediction that may explain what a prediction missed.

        A check reports only the first wrong call of an output, which hides a fault of later calls.
        """
        return [
            issue
            for issue in self._search.issues
            if issue.prediction
            and issue.fits(self._reply.facts)
            and not issue.describes(self._finding)
            and any(map(issue.describes, against_prediction.findings))
            and self._look_up(issue).layers
        ]

    def _judged_against(self, case: Case, predicted: Case) -> Verdict:
        """Convert `case`, and judge it against the values of `predicted` in place of its own."""
        check = replace(self._search.check, case=case, original=predicted)
        return self._search.runner.run(check).verdict
