"""Checks a case on a route and device."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kconform.checking.devices import Discovery
from kconform.checking.export import UNSEEN_ROWS, RightFile, exported
from kconform.checking.known.issue import KnownIssue
from kconform.checking.known.triage import Triaged, issues_on, triaged
from kconform.core.case import Case
from kconform.core.finding import Kind
from kconform.core.interface import Interface
from kconform.core.paths import CASES
from kconform.core.result import ABSENT, NOT_INSTALLED, Result, Status, Verdict
from kconform.core.route import Check, Conditions, Route
from kconform.core.stack import Stack
from kconform.processes.pool import Outcome, Pool
from kconform.processes.supervisor import scratch_folder
from kconform.toolchains import TOOLCHAINS
from kconform.toolchains.routes import device_of


@dataclass(frozen=True)
class Checked(Result):
    """A result, with what it takes to explain it. None of that goes into a report."""

    #: The case, or what showed its new findings once the known ones were out of the way.
    witness: Case | None = None
    log: str = ""
    #: For an export: the names that the file has or would have, and the file if it is right.
    interface: Interface | None = None
    file: RightFile | None = None


class Checker:
    def __init__(self, stack: Stack, issues: Sequence[KnownIssue], conditions: Conditions) -> None:
        self.stack = stack
        self.conditions = conditions
        self._issues_of = {
            keras: [issue for issue in issues if issue.applies_to(stack.versions_for(keras))]
            for keras in (2, 3)
        }
        self.issues = {issue.id: issue for each in self._issues_of.values() for issue in each}
        self.pool = Pool(stack, conditions)
        self.discovery = Discovery(stack, self.pool)
        self._files: dict[Check, Checked] = {}

    def beside(self) -> Checker:
        """One that can work at the same time, in another thread."""
        other = copy.copy(self)
        other.pool = Pool(self.stack, self.conditions, beside=self.pool)
        other.discovery = Discovery(self.stack, other.pool)
        return other

    def close(self) -> None:
        self.pool.close()

    def why_skipped(self, case: Case, route: Route, device: str) -> str | None:
        if missing := [name for name in route.needs if name not in self.stack.versions]:
            return f"{NOT_INSTALLED}: {', '.join(missing)}"
        if case.unavailable:
            return case.unavailable
        if not self.stack.has_keras(case.keras):
            return f"{NOT_INSTALLED}: " + ("tf-keras" if case.keras == 2 else "Keras 3")
        if case.graph_mode and not route.graph_mode:
            return "the route needs eager execution, and the case sets GRAPH_MODE"
        if route.trains and (why := _why_not_trained(case)):
            return why
        why = self.discovery.absence(route.toolchain, device)
        return why and f"{ABSENT}: {why}"

    def check(self, case: Case, route: Route, device: str | None = None) -> Checked:
        """Run one check. The device defaults to the one that the route's users get by default."""
        device = device or self.default_device(route)
        if route.writes:
            return self._held_to_its_promise(case, route, device)
        if reason := self.why_skipped(case, route, device):
            found = Triaged(Outcome(Verdict(reason=reason)), case)
        else:
            found = self.triage(case, route, device)
        return self.result(case, route, device, found)

    def triage(self, case: Case, route: Route, device: str) -> Triaged:
        issues = self.issues_on(route, device, case.keras)
        return triaged(Check(case, route, device), issues, self.pool)

    def issues_on(self, route: Route, device: str, keras: int) -> list[KnownIssue]:
        return issues_on(route, device, self._issues_of[keras])

    def default_device(self, route: Route) -> str:
        if not route.writes:
            return route.devices[0]
        present = (d for d in route.devices if not self.discovery.absence(route.toolchain, d))
        return next(present, route.devices[-1])

    def export(
        self,
        case: Case,
        route: Route,
        folder: Path,
        device: str | None = None,
        progress: Callable[[str], None] = lambda text: None,
    ) -> Checked:
        """Makes a file that conforms within the folder, or says what is in the way."""
        device, file = device or self.default_device(route), None
        if reason := self.why_skipped(case, route, device):
            found = Triaged(Outcome(Verdict(reason=reason)), case)
        else:
            asked = Check(case, route, device, keep=str(folder))
            found, file = exported(asked, self._issues_of[case.keras], self.pool, progress)
        result = self.result(case, route, device, found)
        return replace(result, interface=found.outcome.interface, file=file)

    def _held_to_its_promise(self, case: Case, route: Route, device: str) -> Checked:
        """Exports, then judges the file as any other that is brought, with no known issue."""
        with scratch_folder() as folder:
            result = self.export(case, route, folder, device)
            artifact = TOOLCHAINS[route.toolchain].artifact
            if result.file is None or artifact is None or artifact.driver is None:
                return result
            reader = replace(route, driver=artifact.driver, target=str(result.file.path))
            unseen = replace(case, setup=replace(case.setup, rows=UNSEEN_ROWS))
            outcome = self.pool.run(Check(unseen, reader, device))
        outcome.verdict = replace(outcome.verdict, remedied=result.verdict.remedied)
        return self.result(case, route, device, Triaged(outcome, case))

    def result(self, case: Case, route: Route, device: str, found: Triaged) -> Checked:
        outcome, verdict = found.outcome, found.outcome.verdict
        driver = device_of(route, device).vulkan and self.stack.software_gpu
        if driver and verdict.status is not Status.SKIPPED:
            verdict = replace(verdict, notes=(*verdict.notes, f"on {driver}, and not on a GPU"))
        sites = tuple(case.graph.sites()) if case.graph else outcome.sites
        ops = tuple(dict.fromkeys([site.op for site in sites] if case.graph else outcome.ops))
        return Checked(
            *(case.name, case.family, ops, route.name, device, verdict),
            options=route.options,
            suspects=tuple(op for op in ops if op in found.suspects),
            sites=sites if verdict.new else (),
            witness=found.remainder or case,
            log=outcome.log if verdict.findings else "",
        )

    def confirmed(self, case: Case, route: Route, device: str | None = None) -> Checked:
        """Like `check`, but a new finding other than an exception counts only if it repeats.

        Some faults damage the heap without a crash, and a later model would get the blame.
        """
        key = Check(case, route, device or self.default_device(route))
        if case.path is None:
            return self._confirmed(key)
        # A file can be both a pinned case and the witness of several issues.
        if key not in self._files:
            self._files[key] = self._confirmed(key)
        return self._files[key]

    def _confirmed(self, check: Check) -> Checked:
        result = self.check(check.case, check.route, check.device)
        if all(finding.kind is Kind.ERROR for finding in result.verdict.new):
            return result
        self.pool.workers.renew()
        again = self.check(check.case, check.route, check.device)
        if again.verdict.findings:
            return again
        reason = f"a new worker did not repeat this: {result.verdict.new[0].detail}"
        return replace(again, verdict=Verdict.inconclusive(reason))


def _why_not_trained(case: Case) -> str | None:
    """Why a training route skips this case. Training is slow, so the suite limits its cases."""
    if case.keras != 2:
        return "the route takes only Keras 2 models"
    if case.generated and case.family != "regularizers":
        return "of the generated families, the route trains only the regularizers"
    if case.path and Path(case.path).is_relative_to(CASES) and "unroll=True" in case.source:
        return "the suite does not train its unrolled networks, which take minutes to trace"
    return None
