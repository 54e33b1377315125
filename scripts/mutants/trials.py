"""Runs a check as it is, then again with a mutant, and says what became of the mutant."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

from kconform.checking.checker import Checked, Checker
from kconform.checking.packing import in_packs
from kconform.core.case import Case
from kconform.core.finding import LABELS, Finding, Kind, Word
from kconform.core.options import frozen
from kconform.core.reply import Reply
from kconform.core.result import Status, Verdict
from kconform.core.route import Check, Route
from scripts.mutants.mutant import Mutant

#: Kept from before the plugin replaces it.
CONFIRMED = Checker.confirmed


class Fate(Word):
    CAUGHT = "caught"
    WITHIN = "values stayed within the allowance"
    EXCUSED = "excused by a known issue"
    INCONCLUSIVE = "inconclusive"
    PACKED = "its pack passed the model"
    RED = "the check was red already"
    BROKEN = "the mutant itself raised"


@dataclass(frozen=True)
class Trial:
    """One mutant in one check that met its condition."""

    mutant: str
    fate: Fate
    family: str
    case: str
    device: str
    #: The new finding, the reason for a doubt, or a broken mutant's traceback.
    detail: str = ""
    #: The known issues that excused it.
    known: tuple[str, ...] = ()


@dataclass(frozen=True)
class Run:
    """One conversion of a check: of its model, or of a remedied or cut form of that."""

    #: Before triage.
    verdict: Verdict
    #: The mutants whose conditions it met, each with its traceback if it raised.
    met: Mapping[str, str | None]


@dataclass(frozen=True)
class Watched:
    result: Checked
    runs: Mapping[tuple[Case, Case | None], Run]

    def met(self, mutant: Mutant) -> bool:
        return any(mutant.name in run.met for run in self.runs.values())

    def error(self, mutant: Mutant) -> str | None:
        return next(filter(None, (run.met.get(mutant.name) for run in self.runs.values())), None)


@dataclass(frozen=True)
class PackedWith:
    """The arguments with which a plain run would first try a model in packs."""

    cases: Sequence[Case]
    size: int
    convert: bool = False


@dataclass(frozen=True)
class Bench:
    """A check, ready to be run with and without mutants."""

    checker: Checker
    case: Case
    route: Route
    device: str
    #: A file for the worker's notes, which no other process uses.
    notes: Path
    packed: PackedWith | None = None

    def _route(self, mutants: Sequence[Mutant], planted: bool) -> Route:
        # Options are part of a check's key, so no cache confuses a mutant's run with another.
        options = dict(self.route.options) | {
            "mutants": [each.name for each in mutants],
            "mutant_aside": any(each.aside for each in mutants),
            "mutant_notes": str(self.notes),
            "mutant_planted": planted,
            "mutant_route": self.route.name,
        }
        return replace(self.route, driver=f"{__package__}.driver:drive", options=frozen(options))

    def watch(self, mutants: Sequence[Mutant], planted: bool = False) -> Watched:
        """Unless it is `planted`, the artifact is the converter's own."""
        route = self._route(mutants, planted)
        runs: dict[tuple[Case, Case | None], Run] = {}
        run = self.checker.pool.run

        def noted(check: Check, record: bool = False) -> Reply:
            self.notes.write_text("")
            reply = run(check, record)
            if check.route == route:
                met = dict(map(json.loads, self.notes.read_text().splitlines()))
                runs[check.case, check.original] = Run(reply.verdict, met)
            return reply

        with mock.patch.object(self.checker.pool, "run", noted):
            result = CONFIRMED(self.checker, self.case, route, self.device)
        return Watched(replace(result, options=self.route.options), runs)

    def trial(self, mutant: Mutant, plain: Watched) -> Trial:
        """`plain` is this check without a mutant, and has met this one's condition."""
        where = plain.result.family, plain.result.case, plain.result.device
        if error := plain.error(mutant):
            return Trial(mutant.name, Fate.BROKEN, *where, error)
        if plain.result.verdict.new:
            return Trial(mutant.name, Fate.RED, *where, plain.result.verdict.new[0].detail)
        fate, detail, known = fate_of(mutant, plain, self.watch([mutant], planted=True))
        if fate is Fate.CAUGHT and (packed := self.packed) and self.case in packed.cases:
            place = self._route([mutant], True), self.device
            packs = in_packs(self.checker, packed.cases, *place, packed.size, packed.convert)
            fate = Fate.PACKED if self.case in packs.passed else fate
        return Trial(mutant.name, fate, *where, detail, known)


def fate_of(mutant: Mutant, plain: Watched, mutated: Watched) -> tuple[Fate, str, tuple[str, ...]]:
    verdict = mutated.result.verdict
    if error := mutated.error(mutant):
        return Fate.BROKEN, error, ()
    planted = {key: run.verdict for key, run in mutated.runs.items() if mutant.name in run.met}
    if verdict.new and planted:
        # A known finding turns new when the mutant spoils its proof. The mutant's own says more.
        old = {finding.detail for finding in plain.result.verdict.findings}
        own = min(verdict.new, key=lambda finding: finding.detail in old)
        return Fate.CAUGHT, f"{own.kind}: {own.detail}", ()
    before = {key: _faults(run.verdict.findings) for key, run in plain.runs.items()}
    showed = any(_faults(seen.findings) - before.get(key, set()) for key, seen in planted.items())
    passed = any(seen.aspects.get(Kind.VALUES) is Status.PASS for seen in planted.values())
    if passed and not showed:
        return Fate.WITHIN, "", ()
    # A known issue also shields a mutant if it keeps the edited model from being judged at all.
    known = {each.known for each in _faults((*verdict.findings, *verdict.behind)) if each.known}
    if known and any(_faults(seen.findings) for seen in planted.values()):
        return Fate.EXCUSED, "", tuple(sorted(known))
    reasons = (seen.reason.text for seen in (verdict, *planted.values()) if seen.reason)
    return Fate.INCONCLUSIVE, next(reasons, "no values were judged"), ()


def _faults(findings: Sequence[Finding]) -> set[Finding]:
    """Wrong names and order are in most checks of some routes, and hide no values."""
    return {finding for finding in findings if finding.kind not in LABELS}
