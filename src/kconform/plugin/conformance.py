"""The object behind the `conforms` fixture, which checks, shrinks and explains a test's models."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from hypothesis import currently_in_test_context, reject

from kconform.backends import BACKENDS
from kconform.checking.checker import Checked, Checker
from kconform.checking.explain.explainer import SHRINK_SECONDS, Explainer
from kconform.checking.explain.fault import Fault
from kconform.checking.packing import gains_from_packs, in_packs
from kconform.core.backend import Framework
from kconform.core.case import Case, load_case
from kconform.core.errors import BrokenStack, DiskFull, InputError
from kconform.core.reason import Reason, Why
from kconform.core.result import Verdict
from kconform.core.route import Check, Route
from kconform.generation.graph import Graph
from kconform.generation.graph.storing import stored
from kconform.generation.layer_outputs import Answer, Question, ask
from kconform.generation.stored_case import stored_case
from kconform.plugin.budget import OutOfTime
from kconform.plugin.item_results import Abort, ItemResults, Nonconformance, SmallEnough
from kconform.plugin.keras_versions import case_for, keras_2_of
from kconform.plugin.packing import Packed, is_packable
from kconform.plugin.porting import has_a_port, ported
from kconform.plugin.replays import replayed
from kconform.plugin.settings import Settings
from kconform.report.failure import describe
from kconform.report.replay import Failure

T = TypeVar("T")
#: What a strategy drew, or a case, or the path of a case file.
Model = Graph | Case | str | os.PathLike[str]


class Conformance:
    """Checks one test's models on one route and device, and records their results."""

    def __init__(
        self,
        checker: Checker,
        explainer: Explainer,
        route: Route,
        device: str,
        settings: Settings,
    ) -> None:
        self.results = ItemResults(explain=self._explain, hurry=explainer.hurry)
        self.checker = checker
        self._explainer = explainer
        self.route = route
        self.device = device
        self.settings = settings
        # A replayed example gets the same answer, even from a runtime that reads stray memory.
        self._results: dict[Case, Checked] = {}
        #: The new fault that Hypothesis is shrinking towards, and the time at which that must end.
        self._fault: Fault | None = None
        self._deadline = float("inf")
        #: How many checks were recorded when the shrinking began.
        self._before_shrinking = 0
        #: The known issues that are to get a reproduction.
        self.to_reproduce: list[str] = []
        #: Whether models are converted together here.
        self.packs = settings.pack > 1 and gains_from_packs(route, device)
        self._packed = Packed()
        #: If set, a call only adds its graph to these, for `catch_up`.
        self.waiting: list[Graph] | None = None

    def __call__(self, model: Model) -> None:
        """Check a model, and raise Nonconformance if it has a new finding.

        After the first new finding, further calls are Hypothesis' steps in shrinking that model.
        """
        __tracebackhide__ = True
        model = _loaded(model)
        if self.waiting is not None and isinstance(model, Graph):
            self.waiting.append(model)
            return
        if not has_a_port(model, self.route.backend):
            if currently_in_test_context():
                reject()
            return
        case = self.case_of(model)
        if case not in self._results:
            if self._fault is None and not self.is_selected(case):
                return
            if self._fault is None:
                self._results[case] = self._record(case, model, drawn=isinstance(model, Graph))
            else:
                self._results[case] = self._shrinking_step(case, model)
        result = self._results[case]
        faults = [Fault.of(finding) for finding in result.verdict.new]
        if faults and self._fault is None:
            self._fault = faults[-1]
            self._before_shrinking = len(self.results.checks)
            repeat = self._explainer.likely(self.route, self._fault, result.ops)
            worthwhile = self.settings.reproduce and not repeat
            self._deadline = time.monotonic() + (SHRINK_SECONDS if worthwhile else 0)
        # Shrinking keeps to the fault that it began with, and only its last step is a result.
        if self._fault in faults:
            if result is not self.results.checks[self._before_shrinking - 1]:
                self.results.checks[self._before_shrinking :] = [result]
            raise Nonconformance

    def case_of(self, model: Graph | Case) -> Case:
        """Return the model as a case for this test's Keras and back end."""
        backend = self.route.backend
        if BACKENDS[backend].traces:
            return case_for(model, self.settings)
        needs = {*BACKENDS[backend].needs, *self.route.needs}
        runs = needs <= self.settings.stack.versions.keys()
        with self.guarded():
            return ported(model, backend, self.checker.refusal if runs else lambda case: None)

    def catch_up(self) -> bool:
        """Check the waiting graphs, up to the first new finding. Return whether there is none."""
        __tracebackhide__ = True
        graphs = self.waiting or []
        self.waiting = None
        self._packed = self.pack(graphs)
        for graph in graphs:
            case = case_for(graph, self.settings)
            if case not in self._results and self.is_selected(case):
                self._results[case] = self._record(case, graph, drawn=True)
                if self._results[case].verdict.new:
                    return False
        self._finish(self._results, drawn=True)
        return True

    def each(self, models: Iterable[Model], packed: Packed | None = None) -> None:
        """Check every model before failing, so that one fault does not hide the others.

        `packed` is what `pack` made of these and other tests' models.
        """
        __tracebackhide__ = True
        present = (each for each in map(_loaded, models) if has_a_port(each, self.route.backend))
        cases = {self.case_of(model): model for model in present}
        self._packed = packed or self.pack(m for m in cases.values() if isinstance(m, Graph))
        for case, model in cases.items():
            if self.is_selected(case):
                self._record(case, model, drawn=False)
        self._finish(cases, drawn=False)

    def result_of(self, case: Case) -> Checked:
        """Check a case as it is, ignoring `--op` and `--issue`. Raise if it has a new finding."""
        __tracebackhide__ = True
        if case not in self._results:
            self._results[case] = self._record(case, case, drawn=False)
        if self._results[case].verdict.new:
            raise Nonconformance
        return self._results[case]

    def is_selected(self, case: Case) -> bool:
        """Return whether `--op` and `--issue` leave this test's check of the case in the run."""
        if not self.settings.focus:
            return True
        with self.guarded():
            selected = self.settings.focus.takes(case, self.route, self.device, self.checker)
        self.results.left_out |= not selected
        return selected

    def layer_outputs(self, question: Question) -> Answer:
        """Ask this test's workers what a user's layer returns, for `strategies.around`."""
        with self.guarded():
            framework = Framework(self.settings.keras, self.route.backend)
            self.checker.pool.expect(self.route, self.device, framework)
            return ask(self.checker.pool, question, keras_2_of(self.settings), framework.backend)

    def pack(self, graphs: Iterable[Graph], convert: bool = False) -> Packed:
        """Convert the graphs in packs where possible. One that passes is not converted again."""
        if not self.packs:
            return Packed()
        settings = self.settings
        cases = {case_for(graph, settings): graph for graph in graphs if is_packable(graph)}
        members = {case: graph for case, graph in cases.items() if self.is_selected(case)}
        with self.guarded():
            packs = in_packs(
                self.checker, list(members), self.route, self.device, settings.pack, convert
            )
        return Packed(members, packs)

    def _finish(self, own: Container[Case], drawn: bool) -> None:
        """Raise on any new finding, after checking each pack that only failed as a whole."""
        __tracebackhide__ = True
        for graph in list(self._packed.faulty_together(self.results.checks, own)):
            self._record(case_for(graph, self.settings), graph, drawn)
        if any(result.verdict.new for result in self.results.checks):
            raise Nonconformance

    def again(self, failure: Failure) -> None:
        """Run an earlier failure from its stored source."""
        __tracebackhide__ = True
        port = None if BACKENDS[self.route.backend].traces else self.case_of
        case = replayed(failure, self.settings, port)
        if not self.is_selected(case):
            return
        self.results.replayed = True
        result = self._record(case, case, failure.drawn)
        self.results.failures[case.name] = replace(
            failure, shard=self.settings.shard, options=result.options
        )
        if result.verdict.new:
            raise Nonconformance

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Wrap a wait for a worker: enforce the budget, and abort a run that cannot go on."""
        try:
            with self.settings.budget.enforced():
                yield
        except (DiskFull, BrokenStack) as error:
            raise Abort(error) from None

    def _record(self, case: Case, model: Graph | Case, drawn: bool) -> Checked:
        """Check a case and record its result, or raise OutOfTime if the budget is spent.

        A check that the budget cuts short is recorded too.
        """
        if self.settings.budget.spent:
            raise OutOfTime
        try:
            with self.guarded():
                self.checker.on_export = partial(self._bundle, case, drawn)
                packed = self._packed.packs.passed.get(case)
                result = packed or self.checker.confirmed(case, self.route, self.device)
        except OutOfTime:
            cut = Verdict(reason=Reason(Why.OUT_OF_TIME, "the budget ran out during this check"))
            self.results.checks.append(
                Checked(
                    case=case.name,
                    family=case.family,
                    ops=(),
                    route=self.route.name,
                    device=self.device,
                    verdict=cut,
                    drawn=drawn,
                    options=self.route.options,
                )
            )
            raise
        self.results.checks.append(
            self._with_replay_noted(replace(result, drawn=drawn), case, model)
        )
        if self.settings.bundler and not self.route.writes:
            usual = Check(case, self.route, self.checker.default_device(self.route))
            if not self.checker.why_skipped(case, self.route, usual.device):
                with self.guarded():
                    self._bundle(case, drawn, usual, result)
        return self.results.checks[-1]

    def _bundle(self, case: Case, drawn: bool, check: Check, result: Checked) -> None:
        """Add the file that `check` makes to the run's bundle, if there is one.

        A model that gives no file needs no message, since it has a finding already.
        """
        if bundler := self.settings.bundler:
            bundler.add(check, replace(result, drawn=drawn), self.checker.pool, stored_case(case))

    def _shrinking_step(self, case: Case, model: Graph | Case) -> Checked:
        """Check a model that Hypothesis tries while shrinking. If time is up, stop shrinking."""
        budget = self.settings.budget
        if time.monotonic() < self._deadline and not budget.spent:
            with contextlib.suppress(OutOfTime), self.guarded():
                result = self.checker.check(case, self.route, self.device)
                return self._with_replay_noted(
                    replace(result, drawn=isinstance(model, Graph)), case, model
                )
        raise SmallEnough

    def _with_replay_noted(self, result: Checked, case: Case, model: Graph | Case) -> Checked:
        """Return the result, after noting what a later run needs to replay its new findings."""
        if result.verdict.new:
            rest = (result.witness or case).source
            self.results.failures[case.name] = Failure(
                case,
                result.route,
                result.device,
                drawn=bool(result.drawn),
                graph=stored(model) if isinstance(model, Graph) else None,
                remainder=None if rest == case.source else rest,
                shard=self.settings.shard,
                options=result.options,
            )
        return result

    def _explained(self, result: Checked) -> Checked:
        return self._in_time(
            partial(self._explainer.explained, result, self.route, self.to_reproduce)
        )

    def _own_source(self, result: Checked, cause: str) -> str:
        return self._in_time(partial(self._explainer.own_source, result, self.route, cause))

    def _in_time(self, explain: Callable[[], T]) -> T:
        """Call the explainer. If the budget runs out, call it again without any reruns."""
        try:
            with self.guarded():
                return explain()
        except OutOfTime:
            self._explainer.hurry(Reason.of(Why.OUT_OF_TIME).text)
            return explain()

    def _explain(self) -> str:
        """Give each recorded finding its cause, and return the text of the test's failure."""
        results, explainer = self.results.checks, self._explainer
        # The shrunk model goes first. The one that it came from shares its cause.
        shrunk = self._fault is not None and len(results) > self._before_shrinking
        for index in reversed(range(len(results))):
            if shrunk and index == self._before_shrinking - 1:
                results[index] = explainer.explained_as(results[index], results[-1])
            else:
                results[index] = self._explained(results[index])
        causes = (cause for result in results for cause in result.causes if cause)
        self.results.explanations = {cause: explainer[cause] for cause in causes}
        failed = {result.causes: result for result in results if result.verdict.new}
        settings = self.settings
        context = self.results.explanations, settings.report_dir, settings.stack.labels
        return "\n\n".join(
            describe(result, *context, partial(self._own_source, result))
            for result in (results[-1:] if shrunk else failed.values())
        )


def _loaded(model: Model) -> Graph | Case:
    if isinstance(model, (str, os.PathLike)):
        return load_case(Path(model))
    if not isinstance(model, (Graph, Case)):
        raise InputError(
            "conforms takes what kconform.strategies draws, or the path of a case file, and not "
            f"a {type(model).__name__}; give a Keras model to the fixture assert_conforms"
        )
    return model
