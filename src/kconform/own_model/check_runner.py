"""Takes the user's model through the steps of a check: verdicts, baseline, bundle, explanations."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from kconform.checking import devices
from kconform.checking.bundling import Bundler
from kconform.checking.checker import Checked, Checker
from kconform.checking.explain.explainer import Explainer
from kconform.checking.explain.fault import Fault
from kconform.checking.lanes import Task, sharing
from kconform.checking.narration import narrated
from kconform.checking.other_versions import notes_on_other_versions
from kconform.core.case import Case
from kconform.core.errors import WorkerLost
from kconform.core.finding import Finding, Kind
from kconform.core.reason import Reason, Why
from kconform.core.result import Result, Status
from kconform.core.route import Check, Route
from kconform.own_model.accuracy import with_accuracy
from kconform.own_model.baseline import Baseline, compare
from kconform.own_model.baseline_file import write_baseline
from kconform.own_model.commands import exportable, mending
from kconform.own_model.model_check import ModelCheck
from kconform.own_model.privacy import public_explanation, public_result
from kconform.own_model.progress import Watcher, in_words
from kconform.own_model.request import Session
from kconform.report.directory import ReportDirectory
from kconform.routes import ROUTES, with_options
from kconform.toolchains import TOOLCHAINS


class CheckRunner:
    """Runs the steps in order, and writes each result to the report as soon as it is in."""

    def __init__(self, session: Session, progress: Watcher, case: Case) -> None:
        self._request = request = session.request
        self._checker = checker = session.checker
        self._lanes = session.lanes
        self._bundler = session.bundler
        self._progress = progress
        reference = case.backend, session.reference_of(case)
        self._found = ModelCheck(request, checker.stack.labels, checker.issues, *reference)
        self._report = session.report("check", against=request.against and request.against.name)
        self.baseline: Baseline | None = None
        #: The results that wait for those before them, by their place in the table.
        self._early: dict[int, Checked] = {}
        self._written = 0

    def run(
        self, case: Case, routes: Sequence[Route], judged: Callable[[Sequence[Result]], None]
    ) -> ModelCheck:
        against = self._request.against
        if against:
            case = self._fitted_to(routes[0], case)
        places = list(self._places(routes))
        try:
            self._judge(case, places)
            judged(self._found.results)
            if self.baseline:
                self._compare_with(self.baseline)
            if self._bundler:
                self._bundle(case, routes, self._bundler)
            if not against:
                self._try_other_routes(case)
            if self._report:
                self._explain(case, [route for route, _ in places], self._report)
        except KeyboardInterrupt:
            self._found.results += (self._early[number] for number in sorted(self._early))
            if any(each.verdict.status is not Status.SKIPPED for each in self._found.results):
                self._write_results()
            self._finish(complete=False)
            raise
        self._finish(complete=True)
        return self._found

    def _judge(self, case: Case, places: Sequence[tuple[Route, str]]) -> None:
        results = self._found.results
        input_is_good = False
        tasks = [Task(sharing(r), partial(self._checked, case, r, device)) for r, device in places]
        with closing(self._lanes.run(tasks, case.framework)) as arrivals:
            for count, (number, result) in enumerate(arrivals, 1):
                self._early[number] = result
                while len(results) in self._early:
                    results.append(self._early.pop(len(results)))
                # Bad input must not replace an earlier report, and a skip does not show that the
                # input is good. So nothing is written before the first real verdict.
                if result.verdict.status is not Status.SKIPPED:
                    input_is_good = True
                if input_is_good:
                    self._write_results()
                    place = f"[{count}/{len(places)}] {result.route}/{result.device}"
                    self._progress.done(f"{place}: {in_words(result.verdict)}")
        self._write_results()

    def _bundle(self, case: Case, routes: Sequence[Route], bundler: Bundler) -> None:
        """Add each portable route's file to the bundle.

        One worker does it all, since the routes share the bounds, which take the longest.
        """
        found, checker = self._found, self._checker
        for route in (each for each in routes if TOOLCHAINS[each.toolchain].portable):
            if not (own := [result for result in found.results if result.route == route.name]):
                continue
            device = checker.default_device(route)
            if reason := checker.why_skipped(case, route, device):
                found.not_bundled[route.name] = reason.text
                continue
            self._progress.doing(f"measuring the bounds of {route.name} for the bundle")
            # With the inputs that showed a fault on any of this machine's devices.
            probes = (p for each in own if each.witness for p in each.witness.setup.probes)
            check = Check(case.with_probes(list(dict.fromkeys(probes))), route, device)
            if why := bundler.add(check, own[0], checker.pool):
                found.not_bundled[route.name] = why
        found.bundle = bundler.finish("check", self._checker.stack)

    def _compare_with(self, accepted: Baseline) -> None:
        request, results = self._request, self._found.results
        now = Baseline.of(accepted.names, results, request.ignore)
        if request.baseline and request.update_baseline:
            if not now.judged:
                return
            write_baseline(request.baseline, now)
        self._found.comparison = compare(accepted, now, results, request.ignore)

    def _checked(self, case: Case, route: Route, device: str, checker: Checker) -> Checked:
        request = self._request
        with narrated(checker.pool, f"{route.name}/{device}", self._progress.at):
            result = checker.searched(case, route, device)
        if request.against:
            result = self._located(result, route)
        else:
            notes = notes_on_other_versions(Check(case, route, device), result.verdict, checker)
            result = replace(result, verdict=result.verdict.with_notes(*notes))
        return _without(with_accuracy(result, request.accuracy), request.ignore)

    def _places(self, routes: Sequence[Route]) -> Iterator[tuple[Route, str]]:
        for route in routes:
            names = devices.chosen(route.toolchain, self._request.devices, self._checker.stack)
            yield from ((route, name) for name in names if name in route.devices)

    def _fitted_to(self, route: Route, case: Case) -> Case:
        """Return the case with the input sizes that the user's artifact has fixed."""
        if self._checker.why_skipped(case, route, route.devices[0]):
            return case
        self._progress.doing("reading the model and the artifact")
        arguments = {"check": Check(case, route, route.devices[0]).to_json()}
        try:
            task = "kconform.worker.check:fixed_shapes"
            shapes = self._checker.pool.ask(task, arguments, case.framework)
        except WorkerLost:
            # The check itself will say what happens to it.
            return case
        fixed = tuple((name, tuple(sizes)) for name, sizes in shapes)
        return replace(case, setup=replace(case.setup, shapes=case.setup.shapes + fixed))

    def _located(self, result: Checked, route: Route) -> Checked:
        """If values are wrong, add a note on the first layer that the artifact gets wrong."""
        verdict = result.verdict
        wrong = next((f for f in verdict.findings if f.kind is Kind.VALUES), None)
        if wrong is None:
            return result
        assert result.witness is not None
        check = Check(result.witness, route, result.device).to_json()
        try:
            task = "kconform.worker.check:diverging_layer"
            arguments = {"check": check, "sample": wrong.locus.sample}
            note = self._checker.pool.ask(task, arguments, result.witness.framework)
        except WorkerLost as how:
            note = f"while looking for the first diverging layer, the worker {how}"
        return replace(result, verdict=replace(verdict, notes=(*verdict.notes, note)))

    def _try_other_routes(self, case: Case) -> None:
        """Try the routes that known issues recommend instead, and note which issues they avoid.

        A route is recommended only if it is right for this very model, apart from names and order.
        """
        found = self._found
        verdicts = {result.route: result.verdict for result in found.results[::-1]}
        for finding in (f for result in found.results for f in result.verdict.findings):
            issue = found.issues.get(finding.known or "")
            if issue is None or issue.instead is None:
                continue
            if issue.instead not in verdicts:
                self._progress.doing(f"trying {issue.instead} instead")
                (route,) = with_options([ROUTES[issue.instead]], self._request.options)
                verdicts[route.name] = self._checker.searched(case, route).verdict
            if issue.is_avoided_in(verdicts[issue.instead]):
                found.avoidable.add(issue.id)

    def _explain(self, case: Case, routes: Sequence[Route], report: ReportDirectory) -> None:
        policy, found = self._request.policy, self._found
        # A script would have to convert the model, and `--against` does not know how that was done.
        policy = replace(policy, reproduce=policy.reproduce and not self._request.against)
        public = public_explanation if policy.private else lambda each: each
        groups = {i: g for i, g in _by_cause(found.results).items() if found.is_news(i)}
        explainers: dict[tuple[int, Checker], Explainer] = {}

        def explained(index: int, checker: Checker) -> Checked:
            result = found.results[index]
            if policy.reproduce:
                self._progress.doing(f"looking into the findings of {result.route}/{result.device}")
            explainer = explainers.setdefault((groups[index], checker), Explainer(checker, policy))
            result = explainer.explained(result, routes[index], found.issues)
            found.explanations.update((c, explainer[c]) for c in filter(None, result.causes))
            return result

        order = sorted(groups)
        tasks = [Task(groups[i], partial(explained, i), sharing(routes[i])) for i in order]
        with closing(self._lanes.run(tasks, case.framework)) as arrivals:
            for number, result in arrivals:
                found.results[order[number]] = result
                for cause in filter(None, result.causes):
                    report.explain(public(found.explanations[cause]))
                report.supersede(self._public(result))

    def _write_results(self) -> None:
        if self._report:
            for result in self._found.results[self._written :]:
                self._report.add(self._public(result))
                self._written += 1

    def _public(self, result: Result) -> Result:
        return public_result(result) if self._request.policy.private else result

    def _finish(self, complete: bool) -> None:
        if self._report and self._written:
            found = self._request, self._found.results, self._found.issues
            self._report.finish(
                complete, export_command=mending(*found), exportable=exportable(*found)
            )


def _by_cause(results: Sequence[Result]) -> dict[int, int]:
    """Return a group number for each result with findings, by the result's index.

    Results that may share a cause are in the same group.
    """
    groups: dict[int, int] = {}
    causes: list[set[Hashable]] = []
    for index, result in enumerate(results):
        causes.append({each.known or Fault.of(each) for each in result.verdict.findings})
        joined = {group for other, group in groups.items() if causes[other] & causes[index]}
        groups = {other: index if group in joined else group for other, group in groups.items()}
        if causes[index]:
            groups[index] = index
    return groups


def _without(result: Checked, kinds: Collection[Kind]) -> Checked:
    """Return the result without the kinds of finding that `--ignore` names.

    A name that is on another output's values is never ignored, since its caller gets wrong values.
    """
    old = result.verdict
    renamed = [f for f in old.findings if f.kind is Kind.NAMES and f.locus.side != "inputs"]
    promised = {name for finding in renamed for name in finding.expected}

    def kept(finding: Finding) -> bool:
        swapped = finding in renamed and not promised.isdisjoint(finding.actual)
        return swapped or finding.kind not in kinds

    verdict = replace(
        old,
        findings=tuple(finding for finding in old.findings if kept(finding)),
        aspects={kind: status for kind, status in old.aspects.items() if kind not in kinds},
    )
    if verdict.status is Status.SKIPPED and verdict.reason is None:
        verdict = replace(verdict, reason=Reason(Why.OTHER, "all that it showed is ignored"))
    return replace(result, verdict=verdict)
