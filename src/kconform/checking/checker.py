"""Checks a case on a route and device."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from kconform.backends import BACKENDS
from kconform.checking import witness
from kconform.checking.carrying import why_not_carried, with_fixed_weights
from kconform.checking.devices import Discovery
from kconform.checking.diagnosis.diagnose import diagnose
from kconform.checking.diagnosis.result import Diagnosis
from kconform.checking.diagnosis.runner import CachedRunner
from kconform.checking.export import RightFile, export, judged_again, reading_as_exported
from kconform.checking.export_across import export_across
from kconform.checking.known.issue import KnownIssue
from kconform.checking.known.selection import issues_on
from kconform.checking.later import judged_on_later_inputs
from kconform.checking.repetition import after_repeating, needs_repeating
from kconform.checking.search import (
    MOST_SKIPPED,
    is_worth_searching,
    marked,
    ranges_without,
    search,
)
from kconform.checking.slips import find_slip
from kconform.core.case import Case
from kconform.core.domain import Probe, Search
from kconform.core.errors import WorkerLost
from kconform.core.fitness import Limits
from kconform.core.interface import Interface
from kconform.core.paths import CASES
from kconform.core.reason import Reason, Why
from kconform.core.reply import Reply
from kconform.core.result import Result, Status, Verdict
from kconform.core.route import Check, Conditions, Route
from kconform.core.stack import Stack
from kconform.processes.pool import Pool
from kconform.processes.supervisor import scratch_folder
from kconform.routes import as_its_device_takes, device_of


@dataclass(frozen=True)
class Checked(Result):
    """A result, with extra fields for explaining it. The extra fields do not go into a report."""

    #: The case that shows the new findings: the original, or one with its known faults removed.
    witness: Case | None = None
    log: str = ""
    #: For an export: the names that the file has or would have, and the file if it is right.
    interface: Interface | None = None
    file: RightFile | None = None
    #: For an export: the check, with its remedies, that made the file or came nearest to one.
    converted: Check | None = None
    #: Whether any of its runs lacked memory, so that it may do better alone.
    lacked_memory: bool = False
    #: If the case is the witness of entries that do not match it: what is wrong, by entry id.
    slips: Mapping[str, str] = field(default_factory=dict)


class Checker:
    """Runs checks and exports in a pool of workers, and matches their findings to known issues."""

    def __init__(self, stack: Stack, issues: Sequence[KnownIssue], conditions: Conditions) -> None:
        self.stack = stack
        self.conditions = conditions
        self._issues_of = {
            keras: [issue for issue in issues if issue.applies_to(stack.versions_for(keras))]
            for keras in (2, 3)
        }
        self.issues = {issue.id: issue for each in self._issues_of.values() for issue in each}
        self._with_risks = [issue for issue in issues if issue.at_risk]
        #: Every known issue, including those of other versions than the stack's.
        self.all_issues = issues
        self.pool = Pool(stack, conditions)
        self.discovery = Discovery(stack, self.pool)
        self._pinned_results: dict[Check, Checked] = {}
        self._carried: dict[tuple[Case, bool], str | None] = {}
        self._refusals: dict[Case, str | None] = {}
        #: Called with the check that reads an exported file, before that file is deleted.
        self.on_export: Callable[[Check, Checked], None] = lambda check, result: None

    def beside(self) -> Checker:
        """Return a checker that can work at the same time, in another thread."""
        other = copy.copy(self)
        other.pool = Pool(self.stack, self.conditions, beside=self.pool)
        other.discovery = Discovery(self.stack, other.pool)
        return other

    def close(self) -> None:
        self.pool.close()

    def check(self, case: Case, route: Route, device: str | None = None) -> Checked:
        """Run one check. The device defaults to the one that the route's users get by default."""
        check = Check(case, route, device or self.default_device(route))
        if reason := self.why_skipped(case, route, check.device):
            return self.result(check, Verdict(reason=reason))
        if route.writes:
            return self._export_and_judge_again(check)
        return self.diagnosed(check)

    def searched(self, case: Case, route: Route, device: str | None = None) -> Checked:
        """Run a check, and if its samples show no fault, search other inputs for one."""
        check = Check(case, route, device or self.default_device(route))
        if route.writes or self.why_skipped(case, route, check.device):
            return self.check(case, route, check.device)
        runner = CachedRunner(self.pool)
        result = self.diagnosed(check, runner)
        skipped: list[Probe] = []
        while is_worth_searching(check, runner.run(check)) and len(skipped) < MOST_SKIPPED:
            found = search(check, runner, Search(tuple(skipped)))
            if found.doubt:
                verdict = result.verdict.in_doubt(found.doubt)
                return replace(result, verdict=verdict, lacked_memory=runner.lacked_memory)
            if not found.probes:
                break
            probed = replace(check, case=case.with_probes(found.probes))
            if not is_worth_searching(probed, runner.run(probed)):
                ranges = ranges_without(check, found, runner)
                again = self.diagnosed(probed, runner)
                return replace(again, verdict=marked(again.verdict, found, ranges))
            # The fault did not repeat.
            skipped.append(found.probes[-1])
        return result

    def diagnosed(self, check: Check, runner: CachedRunner | None = None) -> Checked:
        """Run a check, and mark the findings that known issues explain.

        If the case is a known issue's witness, also note where the entry does not match it.
        """
        runner = runner or CachedRunner(self.pool)
        own_issues = self.issues_on(check.route, check.device, check.case.keras)
        issues, unrecorded = witness.issues_for(check, own_issues, runner.run(check).verdict)
        diagnosis = diagnose(check, issues, runner)
        case = as_its_device_takes(check).case
        slips = {}
        for issue in own_issues:
            if issue.has_witness(check.case) and check.route.name in issue.routes:
                slip = find_slip(issue, case, check.route, diagnosis, self.pool.trace_sites)
                if slip:
                    slips[issue.id] = slip
        notes = (note for finding, note in unrecorded.items() if finding in diagnosis.unexplained)
        verdict = diagnosis.verdict.with_notes(*notes, *slips.values())
        result = self.result(check, verdict, diagnosis)
        return replace(result, lacked_memory=runner.lacked_memory, slips=slips)

    def confirmed(self, case: Case, route: Route, device: str | None = None) -> Checked:
        """Run a check, and repeat it in a new worker if a new finding is not an exception."""
        check = Check(case, route, device or self.default_device(route))
        if check in self._pinned_results:
            return self._pinned_results[check]
        result = self.check(case, route, check.device)
        if needs_repeating(result.verdict):
            self.pool.workers.renew()
            again = self.check(case, route, check.device)
            result = replace(again, verdict=after_repeating(result.verdict, again.verdict))
        # A file can be both a pinned case and the witness of several issues.
        if case.family == "pinned":
            self._pinned_results[check] = result
        return result

    def export(
        self,
        case: Case,
        route: Route,
        folder: Path,
        device: str | None = None,
        progress: Callable[[str], None] = lambda text: None,
        limits: Limits | None = None,
        may_put_off: bool = False,
    ) -> Checked:
        """Write a conforming file into the folder, or return the result that says why not.

        A file that is past the `limits` is judged only on the samples. With `may_put_off`, a large
        one is only measured.
        """
        check = Check(case, route, device or self.default_device(route), keep=str(folder))
        if may_put_off:
            check = replace(check, put_off_past=limits)
        if reason := self.why_skipped(case, route, check.device):
            return self.result(check, Verdict(reason=reason))
        convert = partial(self._converted, progress=progress, limits=limits)
        if BACKENDS[case.backend].traces:
            return convert(check)
        return export_across(check, self, convert)

    def why_not_carried(self, case: Case, searched: bool) -> str | None:
        """Return how a model of another back end differs on TensorFlow, or None if it does not."""
        if (case, searched) not in self._carried:
            self._carried[case, searched] = why_not_carried(case, self.pool, searched)
        return self._carried[case, searched]

    def refusal(self, case: Case) -> str | None:
        """Return why Keras itself does not build or run the model, or None if it does."""
        if case not in self._refusals:
            self.pool.start(case.framework)
            task = "kconform.worker.check:refusal"
            try:
                self._refusals[case] = self.pool.ask(task, {"case": case.to_json()}, case.framework)
            except WorkerLost as how:
                self._refusals[case] = f"the worker {how}"
        return self._refusals[case]

    def _converted(
        self, check: Check, progress: Callable[[str], None], limits: Limits | None
    ) -> Checked:
        """Export on the check's own back end, and return the outcome as a result."""
        case, route = check.case, check.route
        runner = CachedRunner(self.pool)
        versions = self.stack.versions_for(case.keras)
        threats = [issue for issue in self._with_risks if issue.may_apply_to(versions)]
        made = export(check, self._issues_of[case.keras], threats, runner, progress, limits)
        if made.file and check.device not in route.devices:
            made = judged_again(made, replace(check, device=self.default_device(route)), runner)
        way = replace(route, target=made.file.way) if made.file else route
        return replace(
            self.result(check, made.verdict, made.diagnosis),
            interface=made.diagnosis.reply.interface,
            file=made.file,
            converted=Check(made.diagnosis.case, way, check.device),
            lacked_memory=made.file is None and runner.lacked_memory,
        )

    def _export_and_judge_again(self, check: Check) -> Checked:
        """Export, then judge the file on unseen inputs, where no known issue excuses a finding."""
        case, route = check.case, check.route
        with scratch_folder() as folder:
            fixed = replace(check, case=with_fixed_weights(case, folder, self.pool))
            exported = self.export(fixed.case, route, folder, check.device)
            if exported.file is None:
                return exported
            self.on_export(reading_as_exported(fixed, exported.file), exported)
            reply = judged_on_later_inputs(fixed, exported.file, self.pool)
        verdict = replace(reply.verdict, remedied=exported.verdict.remedied)
        return self.result(check, verdict, Diagnosis(case, reply))

    def result(self, check: Check, verdict: Verdict, diagnosis: Diagnosis | None = None) -> Checked:
        """Build a check's result from its verdict. A diagnosis adds the ops, suspects and log."""
        case, route = check.case, check.route
        diagnosis = diagnosis or Diagnosis(case, Reply(verdict))
        driver = self.stack.software_gpu if device_of(route, check.device).vulkan else None
        if driver and verdict.status is not Status.SKIPPED:
            verdict = verdict.with_notes(driver.note)
        sites, ops = diagnosis.reply.sites, diagnosis.reply.ops
        if case.graph:
            sites = tuple(case.graph.sites())
            ops = tuple(site.op for site in sites)
        ops = tuple(dict.fromkeys(ops))
        suspects, smallest = diagnosis.suspects, diagnosis.smallest_unexplained
        probes = diagnosis.case.setup.probes
        return Checked(
            case=case.name,
            family=case.family,
            ops=ops,
            route=route.name,
            device=check.device,
            verdict=verdict,
            options=route.options,
            suspects=tuple(op for op in ops if op in suspects),
            sites=sites if verdict.new else (),
            # An export's diagnosis starts from the case with its precautions.
            witness=case.with_probes(probes) if smallest == diagnosis.case else smallest,
            log=diagnosis.log if verdict.findings else "",
        )

    def issues_on(self, route: Route, device: str, keras: int) -> list[KnownIssue]:
        return issues_on(route, device, self._issues_of[keras])

    def default_device(self, route: Route) -> str:
        """Return the route's first device, or for an export the first that this machine has."""
        if not route.writes:
            return route.devices[0]
        present = (d for d in route.devices if not self.discovery.absence(route.toolchain, d))
        return next(present, route.devices[-1])

    def why_skipped(self, case: Case, route: Route, device: str) -> Reason | None:
        needs = dict.fromkeys([*BACKENDS[route.backend].needs, *route.needs])
        if missing := [name for name in needs if name not in self.stack.versions]:
            return Reason.of(Why.NOT_INSTALLED, ", ".join(missing))
        if case.unavailable:
            return Reason(Why.NOT_APPLICABLE, case.unavailable)
        if not self.stack.has_keras(case.keras):
            return Reason.of(Why.NOT_INSTALLED, "tf-keras" if case.keras == 2 else "Keras 3")
        if text := _why_not_applicable(case, route):
            return Reason(Why.NOT_APPLICABLE, text)
        if text := self.discovery.absence(route.toolchain, device):
            return Reason.of(Why.DEVICE_ABSENT, text)
        return None


def _why_not_applicable(case: Case, route: Route) -> str | None:
    if case.graph_mode and not route.graph_mode:
        return "the route needs eager execution, and the case sets GRAPH_MODE"
    if not route.trains:
        return None
    if case.keras != 2:
        return "the route takes only Keras 2 models"
    # Training is slow, so the suite limits its cases.
    if case.generated and case.family != "regularizers":
        return "of the generated families, the route trains only the regularizers"
    if case.path and Path(case.path).is_relative_to(CASES) and "unroll=True" in case.source:
        return "the suite does not train its unrolled networks, which take minutes to trace"
    return None
