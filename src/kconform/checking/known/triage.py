"""Tells known findings from new ones. An issue has to prove that it explains a finding.

The check runs again with the issue's remedy or, where there is none, with its ops cut out. That
run is triaged in turn, so a model's faults come off one by one until none is left or one is new.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from kconform.checking.known.issue import KnownIssue
from kconform.core.case import Case
from kconform.core.finding import BREAKDOWNS, CUT, LABELS, REMEDIED, Finding, Kind, Stage
from kconform.core.options import CALIBRATED
from kconform.core.patterns import Action, TraceChange
from kconform.core.result import CANNOT_CHANGE, Remedied, Verdict
from kconform.core.route import Check, Route
from kconform.processes.pool import Outcome, Pool
from kconform.remedies import INFERENCE_MODE
from kconform.toolchains.routes import ROUTES, as_its_device_takes, device_of, like

#: After this many conversions, what is still unexplained is new. A fault that is in every model
#: would otherwise be tried against the suspects in every order.
MOST_RUNS = 40
#: The name and kind of a layer, after those of the layers that hold it.
Layer = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Triaged:
    outcome: Outcome
    #: The case once every known fault was remedied or cut out.
    cleared: Case
    #: The smallest case seen to have the new findings.
    remainder: Case | None = None
    #: The Keras operators that the known findings are put down to.
    suspects: tuple[str, ...] = ()
    #: Every variation that was run, with its own outcome.
    runs: Mapping[Case, Outcome] = field(default_factory=dict)


def issues_on(route: Route, device: str, issues: Sequence[KnownIssue]) -> list[KnownIssue]:
    """An export has the faults of the routes that it works like, but none about names or order."""
    names = [route.name, route.float_route]
    if route.writes:
        names = [route.quantize and like(route, route.quantize), route.target]
        issues = [issue for issue in issues if LABELS.isdisjoint(issue.kinds)]
    # A quantizing route's own entries come first, since their remedies suit it.
    places = itertools.product(filter(None, names), [device, *device_of(route, device).rest_on])
    issues = list({i.id: i for place in places for i in issues if i.covers(*place)}.values())
    return list(map(_in_calibration, issues)) if route.quantize in CALIBRATED else issues


def _in_calibration(issue: KnownIssue) -> KnownIssue:
    """Calibration loads and runs the float model, so what breaks then breaks the conversion."""
    about_floats = not any(ROUTES[name].quantize for name in issue.routes)
    early = about_floats and not {Stage.LOAD, Stage.RUN}.isdisjoint(issue.stages)
    return replace(issue, stages=(*issue.stages, Stage.CONVERT)) if early else issue


def triaged(check: Check, issues: Sequence[KnownIssue], pool: Pool) -> Triaged:
    """Run a check, and mark each finding that one of its route's known issues accounts for."""
    search = _Search(check, issues, pool)
    return replace(search.triaged(check.case), runs=search.outcomes)


class _Search:
    """The runs of one check's variations, each made once."""

    def __init__(self, check: Check, issues: Sequence[KnownIssue], pool: Pool) -> None:
        self.check, self.issues = check, issues
        self.run = cache(pool.run)
        self.outcomes: dict[Case, Outcome] = {}
        self.locate = cache(pool.locate)
        self.triaged = cache(lambda case: _Triage(self, case).triaged())


@dataclass
class _Triage:
    search: _Search
    case: Case
    #: The variations that were tried, each with the findings that it showed.
    tried: dict[Case, Triaged] = field(default_factory=dict)
    suspects: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.outcome = self.search.run(replace(self.search.check, case=self.case))
        self.search.outcomes[self.case] = self.outcome
        facts = self.outcome.facts
        self.issues = [i for i in self.search.issues if i.fits(facts) or i.lists(self.case)]
        self.sites = self.case.graph.sites() if self.case.graph else self.outcome.sites

    def triaged(self) -> Triaged:
        verdict, log = self.outcome.verdict, self.outcome.log
        findings = list(map(self._marked, verdict.findings))
        own, behind, remainder = {finding.known for finding in findings}, [], None
        for case, rest in self.tried.items():
            seen = rest.outcome.verdict
            findings += [_hidden(finding, case) for finding in seen.new]
            behind += [f for f in (*seen.findings, *seen.behind) if f.known and f.known not in own]
            self.suspects += rest.suspects
            if seen.new:
                remainder, log = remainder or rest.remainder or case, log + rest.outcome.log
        verdict = replace(
            verdict,
            findings=tuple(dict.fromkeys(findings)),
            notes=(*verdict.notes, *dict.fromkeys(self.notes)),
            behind=tuple({f.known: f for f in behind if f.kind not in LABELS}.values()),
            remedied=self._remedied(),
        )
        cleared = next((rest.cleared for rest in self.tried.values()), self.case)
        outcome = replace(self.outcome, verdict=verdict, log=log)
        return Triaged(outcome, cleared, remainder, tuple(dict.fromkeys(self.suspects)))

    def _remedied(self) -> Remedied | None:
        """How the whole model did with the most remedies that it got, and with nothing cut out."""
        whole = self.search.check.case.reference()
        found = [
            seen.remedied or Remedied(case.remedies, seen.aspects, seen.reason)
            for case, rest in self.tried.items()
            if case.remedies and case.reference() == whole.at_batch(case.setup.batch)
            for seen in [rest.outcome.verdict]
        ]
        return max(found, key=lambda each: len(each.remedies), default=None)

    def _marked(self, finding: Finding) -> Finding:
        issues = [issue for issue in self.issues if issue.describes(finding)]
        if unlike := [i for i in issues if not i.pins(finding, self.case)]:
            # On a further route, another fault may lie in front of the witness's own.
            if all(self.search.check.route.name in issue.routes[1:] for issue in unlike):
                others = [i for i in issues if i.trace and i not in unlike]
                proved = self._first_proved(finding, others)
                if proved.known and all(proved.known != issue.id for issue in unlike):
                    return proved
            self.notes.append(f"these are not the wrong values that {unlike[0].id} records")
            return finding
        for issue in issues:
            if issue.lists(self.case) and (issue.trace is None or self.case.graph_mode):
                return self._about_the_model(finding, issue)
        for issue in issues:
            if issue.operator is None and issue.trace is None:
                return self._about_the_model(finding, issue)
        return self._first_proved(finding, issues)

    def _first_proved(self, finding: Finding, issues: Sequence[KnownIssue]) -> Finding:
        tried, notes = dict(self.tried), list(self.notes)
        for issue, symptom in self._suspected(finding, issues):
            # What another suspect's runs showed is no part of this one's proof.
            self.tried, self.notes = dict(tried), list(notes)
            if (proved := self._proved(finding, issue, symptom)).known:
                return proved
        return finding

    def _suspected(
        self, finding: Finding, described: Sequence[KnownIssue]
    ) -> Iterator[tuple[KnownIssue, bool]]:
        """The issues that may be the cause, and whether the finding is their own symptom."""
        ranked = sorted(described, key=lambda issue: issue.remedy is None)
        present = (issue for issue in ranked if self._is_there(issue, finding))
        yield from ((issue, True) for issue in present)
        others = (issue for issue in self.issues if issue not in described)
        if finding.kind not in LABELS:
            yield from ((issue, False) for issue in others if self._misshapes(issue, finding))

    def _about_the_model(self, finding: Finding, issue: KnownIssue) -> Finding:
        """Such an issue matches by its signature. A remedy shows what lies behind it."""
        if issue.remedy in self.case.remedies:
            return finding
        if issue.remedy and not issue.trace:
            self._attempt(self._with(TraceChange(Action.REMEDY, None, issue.remedy), finding))
        return replace(finding, known=issue.id)

    def _layers(self, issue: KnownIssue, finding: Finding) -> Sequence[Layer]:
        """For each op of the trace that the issue is about, its Keras layer."""
        if issue.trace is None or self.case.graph_mode:
            return ()
        check = as_its_device_takes(replace(self.search.check, case=self._with(None, finding)))
        return self.search.locate(check.case, issue.trace)

    def _is_there(self, issue: KnownIssue, finding: Finding) -> bool:
        spent = self.search.run.cache_info().currsize >= MOST_RUNS
        if spent or TraceChange(Action.CUT, issue.trace) in self.case.changes:
            return False
        return bool(issue.locate(self.sites) or self._layers(issue, finding))

    def _misshapes(self, issue: KnownIssue, finding: Finding) -> bool:
        """Whether the model, ended at the ops of an issue about shapes, shows that issue.

        A wrong shape breaks what comes after it, in as many ways as there are operators.
        """
        ended = any(change.action is Action.END for change in self.case.changes)
        if ended or Kind.SHAPE not in issue.kinds or not self._is_there(issue, finding):
            return False
        if issue.trace:
            start: Case | None = self._with(TraceChange(Action.END, issue.trace), finding)
        else:
            graph = self.case.graph
            start = self._carried(graph.up_to(issue.locate(self.sites))) if graph else None
        seen = self.search.triaged(start).outcome.verdict.findings if start else ()
        return any(each.known == issue.id for each in seen)

    def _proved(self, finding: Finding, issue: KnownIssue, symptom: bool = True) -> Finding:
        """The finding as known, if it goes away without the issue's ops and is what they give."""
        case = self._with_remedy(issue, finding) or self._without(issue, finding)
        if case and finding in self._plain(case).findings:
            # It is still there, so this issue did not cause it, or not alone.
            return self._crash_of_another(finding, case) if finding.kind is Kind.CRASH else finding
        rest = self._attempt(case) if case else None
        seen = rest.outcome.verdict if rest else Verdict()
        if (seen.reason or "").startswith(CANNOT_CHANGE):
            self.notes.append(f"{issue.id} may be the cause, but {seen.reason}")
            return finding
        behind = (replace(each, known=None, layers=None) for each in seen.behind)
        if finding.kind not in BREAKDOWNS and finding in behind:
            # A refusal only hid it.
            return finding
        remedied = case is not None and case.remedies != self.case.remedies
        # What a remedy lets through in place of a refusal is a second fault.
        if seen.new and not (remedied and finding.kind in BREAKDOWNS and symptom):
            return finding
        if symptom and not self._as_predicted(finding, issue, rest.cleared if rest else None):
            self.notes.append(f"these are not the wrong values that {issue.id} predicts")
            return finding
        layers, keys = self._layers(issue, finding), issue.locate(self.sites)
        self.suspects += [op for layer in layers for _, op in layer]
        self.suspects += [site.op for site in self.sites if site.key in keys]
        return replace(finding, known=issue.id, layers=described(layers))

    def _crash_of_another(self, finding: Finding, case: Case) -> Finding:
        """Crashes all look alike, so in a model with two, neither goes away by itself."""
        if case == self.case or (seen := self.search.triaged(case).outcome.verdict).new:
            return finding
        self._attempt(case)
        return next(each for each in seen.findings if each.kind is Kind.CRASH)

    def _with_remedy(self, issue: KnownIssue, finding: Finding) -> Case | None:
        """The case with the issue's remedy, unless that does not fit or changes Keras' values."""
        if issue.remedy is None:
            return None
        change = TraceChange(Action.REMEDY, issue.trace, issue.remedy)
        # A remedy may leave some ops. Cutting those needs a signature or a prediction to go by.
        vouched = finding.kind in BREAKDOWNS or issue.prediction
        case = self._with(change, finding)
        # A later remedy may bring the ops back, but two that undo each other must not take turns.
        if self.case.changes[-1:] == (change,) or self.case.changes.count(change) > 1:
            return None if vouched else self.case
        if (self._plain(case).reason or "").startswith(CANNOT_CHANGE):
            return None
        if finding in self._plain(case).findings:
            return None if vouched else case
        seen = self.search.triaged(case).outcome.verdict
        if seen.new and self.search.run(Check(case, ROUTES["concrete"], "cpu")).verdict.findings:
            self.notes.append(f"{issue.remedy} does not keep this model's values, and was not used")
            return None
        return case

    def _without(self, issue: KnownIssue, finding: Finding) -> Case | None:
        """None if nothing is left."""
        if issue.trace:
            return self._with(TraceChange(Action.CUT, issue.trace), finding)
        case, keys = self.case, issue.locate(self.sites)
        if case.graph:
            return self._carried(case.graph.without(keys))
        return replace(case.at_batch(finding.locus.batch), cuts=(*case.cuts, tuple(sorted(keys))))

    def _as_predicted(self, finding: Finding, issue: KnownIssue, cleared: Case | None) -> bool:
        """Judges the model with only this fault left, against TensorFlow with the same fault."""
        if issue.prediction is None or finding.kind in BREAKDOWNS:
            return True
        cleared, own = cleared or self.case, len(self.case.changes)
        later = (change for change in cleared.changes[own:] if change.pattern != issue.trace)
        faulty = cleared.with_changes((*self.case.changes, *later), cleared.as_exported)
        predicted = (*faulty.changes, TraceChange(Action.PREDICT, issue.trace, issue.prediction))
        check = replace(self.search.check, case=faulty, original=faulty.with_changes(predicted))
        found = self.search.run(check).verdict.findings
        return not any(each.kind in (Kind.VALUES, Kind.SHAPE) for each in found)

    def _plain(self, case: Case) -> Verdict:
        """A variation's verdict, before any of its findings is marked as known."""
        return self.search.run(replace(self.search.check, case=case)).verdict

    def _attempt(self, case: Case) -> Triaged:
        rest = self.search.triaged(case)
        if not (rest.outcome.verdict.reason or "").startswith(CANNOT_CHANGE):
            self.tried[case] = rest
        return rest

    def _with(self, change: TraceChange | None, finding: Finding) -> Case:
        case = self.case
        if change is None or change.action is not Action.REMEDY:
            # A cut keeps a tensor for each batch. A remedied model is judged on them all.
            case = case.at_batch(finding.locus.batch)
        changes = (*case.changes, *filter(None, [change]))
        inference = any(each.name == INFERENCE_MODE for each in changes)
        exported = self.search.check.route.exports and not inference
        return replace(case, changes=changes, as_exported=exported)

    def _carried(self, case: Case | None) -> Case | None:
        return case and case.with_changes(self.case.changes, self.case.as_exported)


def _hidden(finding: Finding, case: Case) -> Finding:
    """A new finding that only a variation of the model showed."""
    if finding.after_cut:
        return finding
    whole = bool(case.changes) and case.changes[-1].action is Action.REMEDY
    return replace(finding, detail=(REMEDIED if whole else CUT) + finding.detail, after_cut=True)


def described(layers: Sequence[Layer]) -> tuple[str, ...] | None:
    paths = (f"{'/'.join(name for name, _ in each)} ({each[-1][1]})" for each in layers if each)
    return tuple(dict.fromkeys(paths)) or None
