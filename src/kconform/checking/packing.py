"""Checks several small models as one "pack", so that they share the fixed cost of a conversion.

A pack never gives a model a finding. A model that fails in a pack is left to be checked alone.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import msgspec

from kconform.backends import BACKENDS
from kconform.checking.checker import Checked, Checker
from kconform.checking.known.issue import KnownIssue
from kconform.core.case import Case
from kconform.core.errors import WorkerLost
from kconform.core.finding import BREAKDOWNS
from kconform.core.parts import even_parts
from kconform.core.result import Status, Verdict
from kconform.core.route import Check, Route
from kconform.routes import ROUTES, device_of

PACKED = "it was converted in a pack, so its names and order were not judged"


@dataclass(frozen=True)
class FailedPack:
    """A pack that went wrong. If no suspect fails alone, the fault needs the models together."""

    members: Sequence[Case]
    suspects: Sequence[Case]


@dataclass
class Packs:
    passed: dict[Case, Checked] = field(default_factory=dict)
    #: The packs that failed. One that broke down is halved, and its smallest failing parts listed.
    failed: list[FailedPack] = field(default_factory=list)


def gains_from_packs(route: Route, device: str) -> bool:
    """Return whether packs are used here: on a CPU, by a main route that exports or converts.

    An accelerator takes or leaves a model as a whole, so it gets no packs.
    """
    usual = route.main and not route.target and device_of(route, device).rule is None
    usual = usual and BACKENDS[route.backend].traces
    return usual and bool(route.exports or route.needs)


def in_packs(
    checker: Checker,
    cases: Sequence[Case],
    route: Route,
    device: str,
    size: int,
    convert: bool = False,
) -> Packs:
    """Check generated cases of one Keras in packs of at most this size.

    If the cases are expected to `convert`, none is left out for having a known issue's ops.
    """
    cases = [case for case in dict.fromkeys(cases) if not checker.why_skipped(case, route, device)]
    packer = _Packer(checker, route, device)
    if len(cases) > 1:
        facts = packer.survey(cases, [] if convert else packer.refusals(cases[0].keras))
        # With every shape known, converters fold and fuse what they otherwise leave alone.
        for dynamic in (False, True):
            alike = [case for case in facts if facts[case]["dynamic"] == dynamic]
            for members in even_parts(alike, size):
                packer.check(members)
    return packer.packs


@dataclass
class _Packer:
    checker: Checker
    route: Route
    device: str
    packs: Packs = field(default_factory=Packs)

    def survey(
        self, cases: Sequence[Case], refusals: Sequence[KnownIssue]
    ) -> dict[Case, Mapping[str, Any]]:
        """Return the facts of each model that can be packed, and that no known issue refuses."""
        patterns = list(dict.fromkeys(issue.trace for issue in refusals if issue.trace))
        arguments = {"cases": [c.to_json() for c in cases], "patterns": [*map(asdict, patterns)]}
        self.checker.pool.expect(self.route, self.device, cases[0].framework)
        try:
            task = "kconform.worker.packing:survey"
            surveys = self.checker.pool.ask(task, arguments, cases[0].framework)
        except WorkerLost:
            return {}

        def refuses(issue: KnownIssue, case: Case, seen: Mapping[str, Any]) -> bool:
            if not issue.fits(seen["facts"]):
                return False
            if issue.trace:
                return bool(seen["found"][patterns.index(issue.trace)])
            if issue.operator:
                return bool(case.graph and issue.locate(case.graph.sites()))
            return bool(issue.model)

        return {
            case: seen["facts"]
            for case, seen in zip(cases, surveys, strict=True)
            if seen and not any(refuses(issue, case, seen) for issue in refusals)
        }

    def refusals(self, keras: int) -> list[KnownIssue]:
        """Return the known issues that keep a model out of this route's packs.

        Routes that share an export leave out the same models, so that they share a pack's export.
        """
        places = [(self.route, self.device)]
        if self.route.exports:
            every = ((r, device) for r in ROUTES.values() if r.exports for device in r.devices)
            places += (place for place in every if gains_from_packs(*place))
        issues = {i.id: i for place in places for i in self.checker.issues_on(*place, keras)}
        return [i for i in issues.values() if BREAKDOWNS.intersection(i.kinds) and not i.seldom]

    def check(self, members: Sequence[Case]) -> None:
        """Check the models as one pack. If the pack breaks down, check each half of it."""
        if len(members) < 2:
            return
        failed = self.packs.failed
        verdicts = self._verdicts(members)
        if verdicts is None:
            before = len(failed)
            for half in even_parts(members, (len(members) + 1) // 2):
                self.check(half)
            if len(failed) == before:
                failed.append(FailedPack(members, members))
            return
        for case, verdict in zip(members, verdicts, strict=True):
            # An inconclusive verdict comes from the model's reference, so it is the same alone.
            if verdict.status in (Status.PASS, Status.INCONCLUSIVE):
                check = Check(case, self.route, self.device)
                self.packs.passed[case] = self.checker.result(check, verdict.with_notes(PACKED))
            elif verdict.findings:
                failed.append(FailedPack(members, [case]))

    def _verdicts(self, members: Sequence[Case]) -> list[Verdict] | None:
        """Return each model's verdict, or None if the pack broke down."""
        checks = [Check(case, self.route, self.device).to_json() for case in members]
        try:
            task = "kconform.worker.packing:run"
            answer = self.checker.pool.ask(task, {"checks": checks}, members[0].framework)
        except WorkerLost:
            return None
        return None if answer is None else msgspec.convert(answer, list[Verdict])
