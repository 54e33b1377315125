"""Adds known issues and reproduction scripts to the findings in a report of `verify.py`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from kconform.checking.checker import Checked, Checker
from kconform.checking.explain.explainer import Explainer, Policy
from kconform.checking.explain.explanation import Blame, Explanation, Reproduction
from kconform.checking.explain.fault import Fault
from kconform.checking.explain.script import script
from kconform.checking.known.issue import KnownIssue
from kconform.checking.known.pins import ANY_PROCESSOR, as_pinned, wrong_answer
from kconform.core.bundle import Manifest
from kconform.core.errors import InputError
from kconform.core.finding import Finding, Locus, Part
from kconform.core.recipe import RecordedStep
from kconform.core.result import Result, Status
from kconform.core.route import Check
from kconform.core.stack import versions_for
from kconform.generation.stored_case import restored_case
from kconform.routes import ROUTES, as_its_device_takes, device_of, with_options
from kconform.toolchains import TOOLCHAINS


class _Extras(msgspec.Struct):
    """What `verify.py` adds to a result with findings."""

    loci: list[Locus] = []
    calls: list[dict[str, Any]] = []


def issues_of_run(issues: Iterable[KnownIssue], versions: Mapping[str, str]) -> list[KnownIssue]:
    """Return the known issues that apply to these versions, with either Keras 2 or Keras 3."""
    generations = [versions_for(versions, keras) for keras in (2, 3)]
    return [issue for issue in issues if any(map(issue.applies_to, generations))]


class Importer:
    """Explains the findings from another machine by repeating their checks on this one.

    If their device is absent here, the route's default device is used. A finding that this machine
    shows too, with the same wrong values, gets the known issue and script of that twin. Any other
    finding is taken to be specific to the other machine's device.
    """

    def __init__(self, bundle: Path, manifest: Manifest, checker: Checker, policy: Policy) -> None:
        self._bundle = bundle
        self._sources = {(file.case, file.route): file.source for file in manifest.files}
        self._versions = manifest.versions
        self._checker = checker
        self._policy = policy
        self._explainer = Explainer(checker, policy)
        self.explanations: dict[str, Explanation] = {}

    def imported(self, result: Result) -> Result:
        """Return the result with a known issue or a cause for each of its findings."""
        if not result.verdict.findings:
            return result
        extras = msgspec.json.decode(result.line, type=_Extras)
        findings = list(result.verdict.findings)
        if len(extras.loci) == len(findings):
            findings = [replace(f, locus=at) for f, at in zip(findings, extras.loci, strict=True)]
        check = self._check_of(result)
        here = self._here(check)
        twins = [_twin_of(finding, here) for finding in findings]
        if any(twin and not twin.known for twin in twins):
            here = self._explainer.explained(here, check.route)
        causes = dict(zip(here.verdict.findings, here.causes, strict=False))
        told: list[tuple[Finding, str | None]] = []
        for finding, twin in zip(findings, twins, strict=True):
            if twin:
                if cause := causes.get(twin):
                    self.explanations[cause] = self._explainer[cause]
                told.append((replace(finding, known=twin.known, layers=twin.layers), cause))
            elif known := self._by_signature(finding, check):
                told.append((replace(finding, known=known), None))
            else:
                told.append((finding, self._own_cause(finding, check, here, extras.calls)))
        verdict = replace(result.verdict, findings=tuple(finding for finding, _ in told))
        verdict = verdict.with_notes(*self._undecided(verdict.new, check, here))
        return replace(result, verdict=verdict, causes=tuple(c for _, c in told), line=b"")

    def _check_of(self, result: Result) -> Check:
        source = self._sources.get((result.case, result.route))
        if source is None or result.route not in ROUTES:
            raise InputError(f"{self._bundle} does not have {result.case} on {result.route}")
        try:
            case = restored_case(json.loads((self._bundle / source).read_bytes()), self._versions)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"{self._bundle / source} is damaged: {error}") from None
        (route,) = with_options([ROUTES[result.route]], dict(result.options))
        check = Check(case, route, result.device)
        return check if route.writes else as_its_device_takes(check)

    def _here(self, check: Check) -> Checked:
        """Run the check here: on its own device, or on the default one if that is absent."""
        case, route = check.case, check.route
        present = check.device in route.devices
        present = present and not self._checker.why_skipped(case, route, check.device)
        return self._checker.confirmed(case, route, check.device if present else None)

    def _by_signature(self, finding: Finding, check: Check) -> str | None:
        """Return the id of a known issue that matches the finding by its description alone.

        An issue that names ops would have to be proved by a rerun on the device, so it is left out.
        """
        issues = self._checker.issues_on(check.route, check.device, check.case.keras)
        plain = (each for each in issues if not (each.names_ops or each.model or each.vague))
        return next((each.id for each in plain if each.describes(finding)), None)

    def _undecided(self, new: Sequence[Finding], check: Check, here: Result) -> Iterator[str]:
        """Yield a note for each known issue that may fit, but needs the absent device to prove."""
        if here.device == check.device:
            return
        for issue in self._checker.issues_on(check.route, check.device, check.case.keras):
            fits = check.device in issue.devices and any(map(issue.describes, new))
            if fits and issue.trace and self._checker.pool.locate(check.case, issue.trace).layers:
                yield f"it may be {issue.id}, which takes the device to prove"

    def _own_cause(
        self, finding: Finding, check: Check, here: Checked, calls: Sequence[Mapping[str, Any]]
    ) -> str:
        """Record an explanation for a finding that only the other machine shows. Return its id."""
        route = check.route
        package = device_of(route, check.device).runtime or TOOLCHAINS[route.toolchain].runtime
        cause = f"{check.device}-{Fault.of(finding).name(route, package, here.ops, finding)}"
        if cause in self.explanations:
            return cause
        blame = Blame(Part.UNDETERMINED, package, f"{here.device} gives another result here")
        if here.verdict.aspects.get(finding.kind, here.verdict.status) is Status.PASS:
            blame = Blame(Part.DELEGATE, package, f"the same file is right on {here.device} here")
        explanation = Explanation(
            cause, route.name, check.device, finding, here.case, here.ops, check.case.source
        )
        explanation = replace(explanation, blame=blame)
        if self._policy.reproduce and calls and not route.writes:
            explanation = replace(
                explanation,
                script=self._script(finding, check, calls),
                reproduction=Reproduction.NOT_REPRODUCED,
                remarks=(f"The script was not run, since it takes that machine's {check.device}.",),
            )
        self.explanations[cause] = explanation
        return cause

    def _script(self, finding: Finding, check: Check, calls: Sequence[Mapping[str, Any]]) -> str:
        """Return a script that converts as this machine does, and runs as the other one did."""
        checker, route = self._checker, check.route
        portable = TOOLCHAINS[route.toolchain].portable
        assert portable is not None
        usual = replace(check, device=checker.default_device(route))
        reply = checker.pool.run(usual, record=True)
        gives = [step.gives for step in reply.recipe.steps]
        if portable.variable not in gives:
            return ""
        # The conversion ends with the last step that assigns the converted model.
        last = max(number for number, name in enumerate(gives) if name == portable.variable)
        steps = reply.recipe.steps[: last + 1]
        arguments = {"calls": calls, "variables": [step.gives for step in steps]}
        later = checker.pool.ask(
            "kconform.worker.bundling:steps_of", arguments, check.case.framework
        )
        steps += msgspec.convert(later, list[RecordedStep])
        reply = replace(reply, recipe=replace(reply.recipe, steps=steps))
        timeout = checker.conditions.timeout
        return script(check.case, route, check.device, reply, finding, timeout, checker.stack)


def _twin_of(finding: Finding, here: Result) -> Finding | None:
    """Return the finding of this machine that is the same fault, down to its wrong values."""
    for other in here.verdict.findings:
        same = (Fault.of(other), other.output) == (Fault.of(finding), finding.output)
        same = same and other.after is None and other.index == finding.index
        if same and as_pinned({ANY_PROCESSOR: [wrong_answer(other)]}, finding):
            return other
    return None
