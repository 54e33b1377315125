"""Checks one model of the user's. Both `kconform check` and the Python API come here."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kconform.checking import devices
from kconform.checking.checker import Checked, Checker
from kconform.checking.explain.explainer import Explainer, Policy
from kconform.checking.explain.explanation import Explanation
from kconform.checking.known.files import load_known_issues
from kconform.checking.known.issue import KnownIssue
from kconform.core.case import Case
from kconform.core.errors import InputError, WorkerLost
from kconform.core.finding import Finding, Kind
from kconform.core.result import Result, Status
from kconform.core.route import Check, Conditions, Route
from kconform.own_model.files.arrays import checked_arrays
from kconform.own_model.files.artifacts import artifact_route
from kconform.own_model.files.models import model_case, split_function
from kconform.own_model.privacy import public_explanation, public_result
from kconform.processes.probe import probe
from kconform.processes.supervisor import scratch_folder
from kconform.report.directory import ReportDirectory, describe_run
from kconform.report.ownership import claimed, require_outside
from kconform.toolchains.routes import ROUTES, select_routes, with_options

Shapes = tuple[tuple[str, tuple[int | None, ...]], ...]


@dataclass(frozen=True)
class Request:
    model: str
    conditions: Conditions
    policy: Policy
    routes: Sequence[str] = ()
    devices: Sequence[str] = ()
    #: The values of the toolchains' options, by name.
    options: Mapping[str, Any] = field(default_factory=dict)
    inputs: Path | None = None
    against: Path | None = None
    shapes: Shapes = ()
    custom: Sequence[str] = ()
    ignore: Collection[Kind] = ()
    allow_code: bool = False
    random_weights: bool = False
    python: str | None = None
    known: Sequence[Path] = ()
    #: Without one, nothing is written, and so nothing is reproduced.
    report_dir: Path | None = None


@dataclass
class ModelCheck:
    versions: Mapping[str, str]
    issues: Mapping[str, KnownIssue]
    report_dir: Path | None
    results: list[Checked] = field(default_factory=list)
    explanations: dict[str, Explanation] = field(default_factory=dict)
    #: The known issues whose other route was tried on this model, and was right.
    avoidable: set[str] = field(default_factory=set)

    @property
    def status(self) -> Status:
        """FAIL on any finding, and INCONCLUSIVE if nothing passed."""
        statuses = {result.verdict.status for result in self.results}
        return next((s for s in (Status.FAIL, Status.PASS) if s in statuses), Status.INCONCLUSIVE)


def check_model(
    request: Request, progress: Callable[[str], None] = lambda text: None
) -> ModelCheck:
    if request.against and request.routes:
        raise InputError("--against judges a file that is already converted, so leave --route out")
    devices.check_names(request.devices)
    issues = load_known_issues(request.known)
    stack = probe(request.python)
    with contextlib.ExitStack() as held:
        if request.report_dir:
            given = (request.inputs, request.against, *request.known, *map(Path, request.custom))
            model = split_function(request.model)[0]
            require_outside(request.report_dir, filter(None, (model, *given)))
            held.enter_context(claimed(request.report_dir))
        staging = held.enter_context(scratch_folder())
        routes = select_routes(request.routes) or [r for r in ROUTES.values() if r.main]
        routes = with_options(routes, request.options)
        if request.against:
            # Nodes cannot be cut out of the user's file, so no operator's issue can be confirmed.
            issues = [issue for issue in issues if not (issue.operator or issue.trace)]
            issues = [replace(issue, remedy=None) for issue in issues]
        checker = Checker(stack, issues, request.conditions)
        held.callback(checker.close)
        if request.against:
            routes = [artifact_route(request.against, request.allow_code, checker.pool, staging)]
        case = model_case(request.model, request.custom, request.allow_code, checker.pool, staging)
        inputs = checked_arrays(request.inputs) if request.inputs else None
        setup = replace(
            case.setup, inputs=inputs, shapes=request.shapes, random_weights=request.random_weights
        )
        checker.discovery.require(request.devices, request.conditions.export_device, routes)
        return _Runner(request, checker, progress).run(replace(case, setup=setup), routes)


class _Runner:
    def __init__(self, request: Request, checker: Checker, progress: Callable[[str], None]) -> None:
        self._request = request
        self._checker = checker
        self._progress = progress
        self._found = ModelCheck(checker.stack.versions, checker.issues, request.report_dir)
        run = describe_run(
            checker.stack.versions,
            command="check",
            **request.options,
            export_device=request.conditions.export_device,
            against=request.against and request.against.name,
        )
        folder = request.report_dir
        self._report = ReportDirectory(folder, run, checker.issues.values()) if folder else None
        self._written = 0

    def run(self, case: Case, routes: Sequence[Route]) -> ModelCheck:
        request, results = self._request, self._found.results
        if request.against:
            case = self._fitted_to(routes[0], case)
        places = list(self._places(routes))
        try:
            for number, (route, device) in enumerate(places, 1):
                self._progress(f"[{number}/{len(places)}] {route.name}/{device}")
                results.append(_without(self._checker.check(case, route, device), request.ignore))
                # A skip does not show that the input is good, and bad input replaces no report.
                if results[-1].verdict.status is not Status.SKIPPED:
                    self._write_results()
            self._write_results()
            if not request.against:
                self._try_other_routes(case)
            # Only now, so that a slow explanation keeps no route waiting.
            if self._report and not request.against:
                self._explain([route for route, _ in places], self._report)
        except KeyboardInterrupt:
            self._finish(complete=False)
            raise
        self._finish(complete=True)
        return self._found

    def _places(self, routes: Sequence[Route]) -> Iterator[tuple[Route, str]]:
        for route in routes:
            names = devices.chosen(route.toolchain, self._request.devices, self._checker.stack)
            yield from ((route, name) for name in names)

    def _fitted_to(self, route: Route, case: Case) -> Case:
        """An artifact that takes one size only is judged at that size."""
        if self._checker.why_skipped(case, route, route.devices[0]):
            return case
        self._progress("reading the model and the artifact")
        arguments = {"check": Check(case, route, route.devices[0]).to_json()}
        try:
            task = "kconform.worker.check:fixed_shapes"
            shapes = self._checker.pool.ask(task, arguments, case.keras)
        except WorkerLost:
            # The check itself will say what happens to it.
            return case
        fixed = tuple((name, tuple(sizes)) for name, sizes in shapes)
        return replace(case, setup=replace(case.setup, shapes=case.setup.shapes + fixed))

    def _try_other_routes(self, case: Case) -> None:
        """A route is recommended only if it is right for this very model, but for other labels."""
        found = self._found
        verdicts = {result.route: result.verdict for result in found.results[::-1]}
        for finding in (f for result in found.results for f in result.verdict.findings):
            issue = found.issues.get(finding.known or "")
            if issue is None or issue.instead is None:
                continue
            if issue.instead not in verdicts:
                self._progress(f"trying {issue.instead} instead")
                (route,) = with_options([ROUTES[issue.instead]], self._request.options)
                verdicts[route.name] = self._checker.check(case, route).verdict
            if issue.is_avoided_in(verdicts[issue.instead]):
                found.avoidable.add(issue.id)

    def _explain(self, routes: Sequence[Route], report: ReportDirectory) -> None:
        public = public_explanation if self._request.policy.private else lambda each: each
        explainer, found = Explainer(self._checker, self._request.policy), self._found
        for index, (result, route) in enumerate(zip(found.results, routes, strict=True)):
            if result.verdict.findings:
                self._progress(f"looking into the findings of {route.name}/{result.device}")
                found.results[index] = explainer.explained(result, route, found.issues)
                for cause in filter(None, found.results[index].causes):
                    found.explanations[cause] = explainer[cause]
                    report.explain(public(explainer[cause]))
                report.supersede(self._public(found.results[index]))

    def _write_results(self) -> None:
        if self._report:
            for result in self._found.results[self._written :]:
                self._report.add(self._public(result))
                self._written += 1

    def _public(self, result: Result) -> Result:
        return public_result(result) if self._request.policy.private else result

    def _finish(self, complete: bool) -> None:
        if self._report and self._written:
            self._report.finish(complete)


def _without(result: Checked, kinds: Collection[Kind]) -> Checked:
    """A name that is on another output's values is never ignored: its caller gets wrong values."""
    old = result.verdict
    renamed = [f for f in old.findings if (f.renaming or "").startswith("outputs")]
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
        verdict = replace(verdict, reason="all that it showed is ignored")
    return replace(result, verdict=verdict)
