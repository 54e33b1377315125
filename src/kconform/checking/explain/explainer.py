"""Groups findings by their cause, and makes one explanation for each cause."""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kconform.checking.checker import Checked, Checker
from kconform.checking.explain import divergence
from kconform.checking.explain.blame import blame, converter_of
from kconform.checking.explain.explanation import Explanation, Reproduction
from kconform.checking.explain.fault import Fault
from kconform.checking.explain.reduction import Written, reduced, without_neighbours, written
from kconform.checking.explain.script import folders_imported_from, script
from kconform.checking.explain.trial import Trial
from kconform.checking.explain.verification import verify, verify_forked
from kconform.checking.known.issue import KnownIssue
from kconform.core.backend import split_route
from kconform.core.case import Case
from kconform.core.finding import BREAKDOWNS, LABELS, Finding, Kind
from kconform.core.route import Route
from kconform.core.sites import Site
from kconform.core.text import quoted
from kconform.routes import like

#: The time allowed for reducing one cause's model. Hypothesis' shrinking gets as much before it.
SHRINK_SECONDS = 60.0
_FUSED = "No layer diverges when its result is made an output, so the fault needs a fusion."
#: A private script runs the user's file with this. A copy of its source could reveal their data.
_RUN_THE_FILE = """\
import os
import runpy
import sys

path = {path}
sys.path.append(os.path.dirname(path))
globals().update(runpy.run_path(path), __name__=__name__)
"""


@dataclass(frozen=True)
class Policy:
    #: Whether to reduce, blame and reproduce, or only to group.
    reproduce: bool = True
    #: Whether the cases' weights and inputs must stay out of the report.
    private: bool = False


@dataclass(frozen=True)
class _Met:
    """A new cause that an earlier model of the same scope has shown."""

    group: str
    fault: Fault
    explanation: Explanation


class Explainer:
    """Gives findings their causes, and keeps each cause's explanation under its id."""

    def __init__(self, checker: Checker, policy: Policy) -> None:
        self._checker = checker
        self._policy = policy
        self._explained: dict[str, Explanation] = {}
        self._met: dict[Hashable, dict[str, _Met]] = {}
        self._remarks: tuple[str, ...] = ()
        #: The current group of models, which one process checks in order however a run is split.
        #: Only this group's causes serve as hints, so no id depends on what else the process saw.
        self.scope: Hashable = None

    def __getitem__(self, cause: str) -> Explanation:
        return self._explained[cause]

    def hurry(self, why: str) -> None:
        """Stop reducing and reproducing findings, and only group them, since the run must end."""
        if self._policy.reproduce:
            self._policy = replace(self._policy, reproduce=False)
            self._remarks = (f"It was not cut down or reproduced, since {why}.",)

    def likely(self, route: Route, fault: Fault, ops: Collection[str]) -> list[Explanation]:
        """Return the earlier causes that a finding probably has, so that it need not be shrunk."""
        return [
            met.explanation
            for met in self._met.get(self.scope, {}).values()
            if fault == met.fault
            and split_route(met.explanation.route)[0] == route.backend
            and (fault.kind is Kind.ERROR or met.group == route.fault_group)
            and (fault.mark or set(met.explanation.ops) <= set(ops))
        ]

    def explained(self, result: Checked, route: Route, known: Collection[str] = ()) -> Checked:
        """Return the result with causes for its new findings, and for the issues in `known`."""
        findings = result.verdict.findings
        # Where a cut showed something new, that is what kept the first finding from being known.
        hidden = [finding for finding in findings if finding.after]
        causes: dict[tuple[Fault, str | None], str] = {}
        assigned: dict[Finding, str] = {}
        # Breakdowns go last, so that an issue with several symptoms is shown by a silent one.
        for original in sorted(findings, key=lambda finding: finding.kind in BREAKDOWNS):
            finding = original
            if finding.known is not None and finding.known not in known:
                continue
            if finding.kind is Kind.ACCURACY:
                # It is no fault of a toolchain, and its detail has the cause.
                continue
            unexplained = finding.known is None and finding.kind not in LABELS
            if unexplained and hidden and finding not in hidden:
                finding = hidden[0]
            key = Fault.of(finding), finding.known
            if key not in causes:
                causes[key] = self._cause(result, route, finding)
            assigned[original] = causes[key]
        met = self._met.get(self.scope, {})
        new = (met[cause].explanation for (_, issue), cause in causes.items() if issue is None)
        suspects = [op for each in new if each.finding.kind not in LABELS for op in each.ops]
        suspects = list(dict.fromkeys([*result.suspects, *suspects]))
        return replace(result, causes=tuple(map(assigned.get, findings)), suspects=tuple(suspects))

    def explained_as(self, result: Checked, shrunk: Checked) -> Checked:
        """Return the result of a model before shrinking, with the cause of the shrunk model."""
        cause = next(cause for cause in reversed(shrunk.causes) if cause)
        causes = tuple(None if finding.known else cause for finding in result.verdict.findings)
        return replace(result, causes=causes, suspects=shrunk.suspects)

    def own_source(self, result: Checked, route: Route, cause: str) -> str:
        """Return the source of this result's model, cut down to what shows the cause.

        It is for a cause that another check has explained, with another model.
        """
        assert result.witness is not None
        if not self._policy.reproduce or route.writes:
            return result.witness.source
        pairs = zip(result.verdict.findings, result.causes, strict=True)
        finding = [finding for finding, own in pairs if own == cause][-1]
        trial = Trial(self._checker, route, result.device, Fault.of(finding))
        case = without_neighbours(trial, result.witness, finding)
        sites = trial.run(case).sites
        if len(sites) < 2 or not trial.shows(case):
            return case.source
        hints = _hints(sites, None, (), [self[cause]])
        small, _ = reduced(trial.shows, case, sites, hints, time.monotonic() + SHRINK_SECONDS)
        return (written(trial, small, case, private=False).case or case).source

    def _cause(self, result: Checked, route: Route, finding: Finding) -> str:
        """Return the id of the finding's cause, and explain that cause if it is the first time."""
        assert result.witness is not None
        fault = Fault.of(finding)
        issue = self._checker.issues.get(finding.known or "")
        if issue and issue.id in self._explained:
            return issue.id
        earlier = [] if issue else self.likely(route, fault, result.ops)
        if earlier and fault.mark:
            return earlier[0].id
        explanation = Explanation(
            id=issue.id if issue else fault.name(route, converter_of(route), result.ops, finding),
            route=route.name,
            device=result.device,
            finding=finding,
            seen_in=result.case,
            ops=result.ops,
            source="" if self._policy.private else result.witness.source,
            log=result.log,
            remarks=self._remarks,
        )
        if route.writes:
            # A script would need kconform's own steps.
            other = like(route, route.quantize) or route.target
            remark = f"For a script, check this model on the {other} route."
            explanation = replace(explanation, remarks=(remark,))
        elif self._policy.reproduce:
            trial = Trial(self._checker, route, result.device, fault, issue)
            explanation = self._investigated(explanation, trial, result.witness, earlier)
        self._explained.setdefault(explanation.id, explanation)
        if issue is None:
            met = _Met(route.fault_group, fault, explanation)
            self._met.setdefault(self.scope, {}).setdefault(explanation.id, met)
        return explanation.id

    def _investigated(
        self, start: Explanation, trial: Trial, case: Case, earlier: Sequence[Explanation]
    ) -> Explanation:
        """Return the explanation with the model cut down, the part at fault and a script."""
        until = time.monotonic() + SHRINK_SECONDS
        if trial.issue is None:
            case = without_neighbours(trial, case, start.finding)
        if case.graph:
            start = replace(start, ops=tuple(dict.fromkeys(s.op for s in case.graph.sites())))
            plain = case.graph.as_functional().with_changes(case.changes, case.as_exported)
            if trial.shows(plain):
                case = plain
        case = case.at_batch(start.finding.locus.batch)
        finding = trial.shows(case)
        if finding is None:
            return replace(start, remarks=("The finding did not repeat, so it has no script.",))
        if not self._policy.private:
            start = replace(start, source=case.source)
        sites = trial.run(case).sites
        trace = divergence.Divergence()
        if sites and finding.kind in (Kind.VALUES, Kind.SHAPE):
            trace = divergence.trace(trial, case, sites)
        hints = _hints(sites, trace.first, _suspects(sites, trial.issue, start.finding), earlier)
        small, kept = reduced(trial.shows, case, sites, hints, until)
        # A custom layer's site hides the ops inside it, but a generated graph has listed them.
        has_custom_layer = any("." not in site.op and site.op != "getitem" for site in kept)
        if not kept or (case.graph and has_custom_layer):
            ops = start.ops
        else:
            ops = tuple(dict.fromkeys(site.op for site in kept))
        blamed = blame(trial, small)
        own = trial.fault.name(trial.route, blamed.package, ops, finding)
        cause = trial.issue.id if trial.issue else own
        if cause in self._explained:
            return replace(self[cause], ops=ops, finding=finding)
        fused = len(trace.layers) > 1 and trace.first is None
        narrowed = not fused and (len(kept) < len(sites) or len(kept) == 1)
        first = trace.first or (kept[0] if narrowed else None)
        first_layer = divergence.describe(first) if first and finding.kind not in LABELS else None
        explanation = replace(
            start,
            id=cause,
            ops=ops,
            blame=blamed,
            first_layer=first_layer,
            layers=trace.layers,
            dtypes=tuple(dict.fromkeys(str(s.facts["dtype"]) for s in kept if "dtype" in s.facts)),
            remarks=(_FUSED,) if fused else (),
        )
        return self._reproduced(explanation, trial, case, small if sites else None)

    def _reproduced(
        self, start: Explanation, trial: Trial, whole: Case, small: Case | None
    ) -> Explanation:
        """Return the explanation with a script that was seen to show the fault, or why not."""
        private, checker = self._policy.private, self._checker
        made = written(trial, small, whole, private) if small else Written(None)
        remarks = list(start.remarks)
        if made.remark:
            remarks.append(made.remark)
        case = made.case or whole
        reply = trial.run(case)
        finding = trial.shows(case)
        assert finding is not None
        if case.cuts or case.changes:
            how = "nodes cut out" if case.cuts or not case.remedies else "remedy"
            remarks.append(f"It shows only with a known issue's {how}, which no script can.")
            return replace(start, remarks=tuple(remarks))
        if private and case is whole and case.path:
            case = replace(case, source=_RUN_THE_FILE.format(path=quoted(case.path)))
        timeout, listening = checker.conditions.timeout, checker.conditions.allow_listening
        driver = checker.stack.software_gpu
        beside = [str(Path(whole.path).parent)] if whole.path else []
        folders = folders_imported_from(case.source, [*beside, *checker.conditions.import_folders])
        route, device = trial.route, trial.device
        text = script(case, route, device, reply, finding, timeout, checker.stack, folders)
        if re.search(r"/kconform-[0-9a-f]{12}/", text):
            remarks.append("A script would read a temporary copy of your files, so there is none.")
            return replace(start, remarks=tuple(remarks))
        # Known findings about names are very common, so a worker verifies their scripts. That
        # saves the imports of a new interpreter.
        run = None
        if finding.kind in LABELS and trial.issue and case.keras == 3 and not driver:
            run = verify_forked(text, checker.pool, case.framework)
        if run is None:
            run = verify(text, finding, checker.stack.python, timeout, listening)
        if run.problem and not run.untestable:
            remarks.append(f"A script was tried and dropped, since {run.problem}.")
            text = ""
        elif run.problem:
            remarks.append(f"The script could not be verified here: {run.problem}.")
        own_files = made.case is None and (case.setup.model_file or case.setup.inputs or private)
        if text and (own_files or folders):
            remarks.append("The script reads your own files, so it cannot be passed on as it is.")
        return replace(
            start,
            finding=replace(finding, known=start.finding.known),
            source=case.source,
            log=reply.log,
            script=text,
            reproduction=Reproduction.NOT_REPRODUCED if run.problem else Reproduction.VERIFIED,
            # What it printed is computed from the user's data.
            output=finding.detail if private and own_files else run.output,
            remarks=tuple(remarks),
        )


def _hints(
    sites: Sequence[Site],
    first: Site | None,
    suspects: Sequence[Site],
    earlier: Sequence[Explanation],
) -> Iterator[Collection[str]]:
    """Yield sets of nodes that are likely to be enough to show the fault."""
    for site in filter(None, [first, *suspects[:1]]):
        yield {site.key}
        yield {site.key, *site.producers}
    yield {site.key for site in suspects}
    for explanation in earlier:
        yield {site.key for site in sites if site.op in explanation.ops}
    yield {site.key for site in sites[-1:]}


def _suspects(sites: Sequence[Site], issue: KnownIssue | None, finding: Finding) -> list[Site]:
    """Return the nodes that a known issue is about, or that hold its ops."""
    keys = issue.locate(sites) if issue else ()
    names = {name for path in finding.layers or () for name in path.rpartition(" (")[0].split("/")}
    return [site for site in sites if site.key in keys or site.facts.get("name") in names]
