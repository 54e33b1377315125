"""Compares two reports, stack by stack."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from kconform.core.finding import Finding
from kconform.core.result import Result
from kconform.diff.absence import AbsenceProof
from kconform.diff.causes import Cause, Causes
from kconform.diff.changes import Category, Change, cause_of, change, label
from kconform.diff.checks import compare_check, judged, same_finding, summary, worked
from kconform.diff.scope import RunScope, finished, key_of, undrawn
from kconform.report.extent import (
    cut_short,
    missing_shards,
    out_of_time,
    shards_of,
    shortfalls,
    versions_of,
)
from kconform.report.merging import CONDITIONS
from kconform.report.stacks import StackReport

_SETTINGS = ("profile", "seed", "rounds", *CONDITIONS, "platform", "kconform")
Pair = tuple[object, object]


@dataclass
class StackDiff:
    """The differences in one stack. `old` or `new` is None if only the other report has it."""

    old: str | None
    new: str | None
    versions: dict[str, Pair] = field(default_factory=dict)
    settings: dict[str, Pair] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    #: How many checks both runs have.
    compared: int = 0
    #: Counts the judged checks that only one run has. The key is the run that lacks them, `OLD` or
    #: `NEW`, and the reason.
    not_compared: Counter[tuple[str, str]] = field(default_factory=Counter)
    #: Causes that one run's drawn models met and the other's did not, which may be chance.
    only_old: list[str] = field(default_factory=list)
    only_new: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: Whether NEW left work undone, so that a regression may have gone unseen.
    partial: bool = False


@dataclass(frozen=True)
class Diff:
    stacks: list[StackDiff]

    @property
    def changes(self) -> list[Change]:
        return [each for stack in self.stacks for each in stack.changes]

    @property
    def regressions(self) -> int:
        return sum(each.regression for each in self.changes)

    @property
    def partial(self) -> bool:
        return any(stack.partial for stack in self.stacks)

    def has(self, words: Collection[str]) -> bool:
        """Return whether it has a change in one of these categories. `partial` counts as one."""
        named = any(each.category.value in words for each in self.changes)
        return named or ("partial" in words and self.partial)


def compare_by_name(old: Sequence[StackReport], new: Sequence[StackReport]) -> Diff:
    earlier = {stack.name: stack for stack in old}
    proof = AbsenceProof()
    stacks = [compare(earlier.pop(stack.name, None), stack, proof) for stack in new]
    return Diff([*stacks, *map(lacking, earlier)])


def lacking(name: str) -> StackDiff:
    """Return the diff of a stack that only the old report has."""
    note = "NEW lacks this stack, so none of its checks was compared."
    return StackDiff(name, None, notes=[note], partial=True)


def compare(old: StackReport | None, new: StackReport, proof: AbsenceProof) -> StackDiff:
    """Compare two runs of a stack. Without `old`, only new findings are reported as changes."""
    return _Comparer(old, new, proof).comparison()


class _Comparer:
    def __init__(self, old: StackReport | None, new: StackReport, proof: AbsenceProof) -> None:
        self._first_run = old is None
        self._old = finished(old) if old else StackReport(new.run, [], {})
        self._new = finished(new)
        #: Tests that ended in an error. Each is a regression, even if the earlier run had it too.
        self._errors = [_of_an_error(result) for result in new.results if result.is_own_error]
        self._earlier = {key_of(result): result for result in self._old.results}
        self._proof = proof
        self._old_causes, self._new_causes = Causes(self._old), Causes(new)
        self._made = StackDiff(old.name if old else None, new.name)
        #: The causes that are already reported as broken, and as fixed.
        self._broken: list[Cause] = []
        self._settled: list[Cause] = []

    def comparison(self) -> StackDiff:
        made, old, new = self._made, self._old.run, self._new.run
        before, after = versions_of(old, paths=False), versions_of(new, paths=False)
        other = [name for name in before | after if before.get(name) != after.get(name)]
        before, after = versions_of(old), versions_of(new)
        made.versions = {name: (before.get(name), after.get(name)) for name in other}
        settings = {key: (old[key], new[key]) for key in _SETTINGS if key in old and key in new}
        made.settings = {name: pair for name, pair in settings.items() if pair[0] != pair[1]}
        if not self._first_run:
            self._recognize()
            made.changes += [*self._in_both(), *self._vanished(), *self._added()]
        made.changes += [*self._arrivals(), *self._departures(), *self._errors]
        order = list(Category)
        made.changes.sort(key=lambda c: (order.index(c.category), c.route, c.device, c.case))
        self._describe_gaps()
        return made

    def _recognize(self) -> None:
        """Add to OLD's causes those of NEW's findings that OLD had too, or had yet to replay.

        They are then not reported as news.
        """
        waiting = {(each.case.name, each.route, each.device) for each in self._old.failing}
        for new in (result for result in self._new.results if result.verdict.new):
            old = self._earlier.get(key_of(new))
            unchecked = key_of(new) in waiting and not (old and judged(old.verdict))
            before = old.verdict.findings if old else ()
            for finding in new.verdict.new:
                if unchecked or any(same_finding(each, finding) for each in before):
                    self._old_causes.adopt(self._new_causes.of(new, finding))

    def _familiar(self, result: Result, finding: Finding) -> bool:
        return self._old_causes.account_for(self._new_causes.of(result, finding))

    def _in_both(self) -> Iterator[Change]:
        for new in self._new.results:
            if (old := self._earlier.get(key_of(new))) is None:
                continue
            self._made.compared += 1
            for each in compare_check(old, new, self._familiar):
                if each.category is Category.FIXED:
                    self._settled += _causes_labelled(each.before, old, self._old_causes)
                elif each.category in (Category.BROKEN, Category.CHANGED):
                    self._broken += _causes_labelled(each.after, new, self._new_causes)
                yield each

    def _only_in(self, report: StackReport, other: StackReport, side: str) -> Iterator[Result]:
        """Yield the judged checks of `report` that `other` lacks, but should have had.

        `side` is the name of `other`: `OLD` or `NEW`. The checks that it had no reason to have are
        counted as not compared.
        """
        scope = RunScope(other, report)
        keys = set(map(key_of, other.results))
        for result in undrawn(report):
            if key_of(result) in keys or not judged(result.verdict):
                continue
            if why := scope.why_not_run(result):
                self._made.not_compared[side, why] += 1
                self._made.partial |= side == "NEW"
            else:
                yield result

    def _vanished(self) -> Iterator[Change]:
        for result in self._only_in(self._old, self._new, "NEW"):
            before, lost = summary(result.verdict), worked(result.verdict)
            yield change(Category.VANISHED, result, before, "absent", regression=lost)

    def _added(self) -> Iterator[Change]:
        for result in self._only_in(self._new, self._old, "OLD"):
            news = [f for f in result.verdict.new if not self._familiar(result, f)]
            if not news:
                yield change(Category.ADDED, result, "absent", summary(result.verdict))
            for cause, finding in {self._new_causes.of(result, f): f for f in news}.items():
                self._broken.append(cause)
                yield _with_finding(Category.BROKEN, result, finding, "absent", by_cause=False)

    def _arrivals(self) -> Iterator[Change]:
        """Yield a regression for each cause that only NEW has, and that is not yet reported.

        A known issue counts only with evidence that OLD was free of it.
        """
        for cause, (result, finding) in self._new_causes.first.items():
            told = any(each.accounts_for(cause) for each in self._broken)
            if told or self._old_causes.account_for(cause):
                continue
            why = self._absence(cause, result, self._old) if cause.known else "not met"
            if why:
                self._broken.append(cause)
                yield _with_finding(Category.BROKEN, result, finding, why, by_cause=True)
            elif result.drawn and cause.known and not self._first_run:
                self._made.only_new.append(cause.known)
        self._made.only_new.sort()

    def _departures(self) -> Iterator[Change]:
        """Yield a fix for each cause that only OLD has, given evidence that NEW is free of it."""
        unmet = set()
        keys = set(map(key_of, self._new.results))
        for cause in self._old_causes.absent_from(self._new_causes):
            result, finding = self._old_causes.first[cause]
            if any(each.accounts_for(cause) for each in self._settled):
                continue
            if why := self._absence(cause, result, self._new):
                yield _with_finding(Category.FIXED, result, finding, why, by_cause=True)
            elif result.drawn and key_of(result) not in keys:
                unmet.add(cause.folder or f"{finding.kind} in {result.case}")
        self._made.only_old = sorted(unmet)

    def _absence(self, cause: Cause, sighting: Result, report: StackReport) -> str | None:
        # With equal versions, both runs have the same faults, whichever ones their seeds find.
        if not (cause.known and sighting.drawn and self._made.versions):
            return None
        return self._proof.of_absence(cause.known, sighting, report)

    def _describe_gaps(self) -> None:
        made, run = self._made, self._new.run
        if self._first_run:
            made.notes.append("There is no earlier run of this stack, so each new finding is news.")
            sides = [("NEW", self._new)]
        else:
            sides = [("OLD", self._old), ("NEW", self._new)]
        for side, report in sides:
            made.notes += [f"{side} {phrase}." for phrase in shortfalls(report.run)]
            if any(result.drawn is None for result in report.results):
                made.notes.append(
                    f"{side} does not say which models were drawn, so a swept operator's check "
                    "that only it has is not listed."
                )
        # One shard against the same shard leaves out nothing that was asked for.
        other_shards = self._first_run or shards_of(run) != shards_of(self._old.run)
        stopped = cut_short(run) or out_of_time(run)
        made.partial |= stopped or (bool(missing_shards(run)) and other_shards)
        if not any(judged(result.verdict) for result in self._new.results):
            made.notes.append("NEW judged nothing.")
            made.partial = True


def _of_an_error(result: Result) -> Change:
    detail = str(result.verdict.reason)
    return change(Category.BROKEN, result, "no error", "test error", regression=True, detail=detail)


def _causes_labelled(words: str, result: Result, causes: Causes) -> list[Cause]:
    """Return the causes of the result's findings that have this label."""
    findings = (*result.verdict.findings, *result.verdict.behind)
    return [causes.of(result, finding) for finding in findings if label(finding) == words]


def _with_finding(
    category: Category, result: Result, finding: Finding, other: str, by_cause: bool
) -> Change:
    """Return a change for a finding that only one run has. `other` is the other run's state."""
    broken = category is Category.BROKEN
    before, after = (other, label(finding)) if broken else (label(finding), other)
    more = {"detail": finding.text, "cause": cause_of(result, finding), "by_cause": by_cause}
    return change(category, result, before, after, regression=broken, **more)
