"""Finds the coverage that a night has lost, and builds the next baseline.

A baseline keeps each check's last judged result, so a loss is not forgotten after one night.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

import msgspec

from kconform.core.finding import LABELS
from kconform.core.result import Result, Verdict
from kconform.core.text import counting
from kconform.diff.checks import judged, worked
from kconform.diff.scope import finished, key_of, undrawn
from kconform.report.doubts import Doubt, doubts
from kconform.report.extent import cut_short, missing_shards, out_of_time
from kconform.report.schema import AcceptedLosses
from kconform.report.stacks import StackReport

#: A check's case, route and device.
Key = tuple[str, str, str]
#: Stands for a stack's drawn checks as a whole, since each night has other ones.
_DRAWN: Key = ("the drawn models", "", "")
_MOST_NAMED = 3


@dataclass(frozen=True)
class Losses:
    """The coverage that a stack had, or should have, and that tonight lacks."""

    checks: frozenset[Key] = frozenset()
    doubts: Collection[Doubt] = field(default=())

    def beyond(self, accepted: AcceptedLosses) -> Losses:
        """Return the losses that have not been accepted."""
        doubted = [doubt for doubt in self.doubts if doubt.part not in accepted.doubts]
        return Losses(self.checks.difference(accepted.checks), doubted)

    def lines(self) -> Iterator[str]:
        places = Counter((route, device) for _, route, device in sorted(self.checks - {_DRAWN}))
        for place, count in places.items():
            cases = sorted(case for case, *there in self.checks if tuple(there) == place)
            named = ", ".join(cases[:_MOST_NAMED]) + (", ..." if count > _MOST_NAMED else "")
            yield f"no longer judges {counting(count, 'check')} on {'/'.join(place)}: {named}"
        if _DRAWN in self.checks:
            yield "no longer judges any drawn model"
        yield from (f"is in doubt: {doubt}" for doubt in self.doubts)


def accepted_in(baseline: StackReport | None) -> AcceptedLosses:
    stored = baseline.run.get("accepted_losses") if baseline else None
    return msgspec.convert(stored or {}, AcceptedLosses)


def losses_of(old: StackReport | None, new: StackReport) -> Losses:
    """Return the coverage that tonight's report `new` has lost against the baseline `old`.

    A check that the budget did not reach is not lost, unless its whole route and device is.
    """
    doubted = doubts(new.results)
    if old is None:
        return Losses(doubts=doubted)
    tonight = {key_of(result): result.verdict for result in finished(new).results}
    working = {key[1:] for key, verdict in tonight.items() if judged(verdict)}
    # An incomplete night is red anyway, and says nothing of the checks that it lacks.
    broken = cut_short(new.run) or bool(missing_shards(new.run))

    def is_lost(key: Key, before: Verdict) -> bool:
        if key in tonight:
            return not covers(tonight[key], before)
        unreached = out_of_time(new.run) and key[1:] in working
        return judged(before) and not (broken or unreached)

    lost = {key_of(each) for each in undrawn(old) if is_lost(key_of(each), each.verdict)}
    if _judged_drawn(old) and not _judged_drawn(new) and not (broken or out_of_time(new.run)):
        lost.add(_DRAWN)
    return Losses(frozenset(lost), doubted)


def covers(now: Verdict, before: Verdict) -> bool:
    """Return whether the verdict `now` judges as much of a check as the verdict `before` did."""
    if worked(before):
        return worked(now) or any(finding.kind not in LABELS for finding in now.findings)
    return judged(now) or not judged(before)


def _judged_drawn(report: StackReport) -> list[Result]:
    return [result for result in report.results if result.drawn and judged(result.verdict)]


def without(old: StackReport, keys: Collection[Key]) -> StackReport:
    return replace(old, results=[each for each in old.results if key_of(each) not in keys])


def following(
    old: StackReport | None, new: StackReport, held_back: Collection[Key], accepted: AcceptedLosses
) -> StackReport:
    """Return the next baseline. The checks that are `held_back` keep their earlier results."""
    old = old or replace(new, results=[])
    new = finished(new)
    earlier = {key_of(result): result for result in old.results}
    fresh: dict[Key, Result] = {}
    for result in new.results:
        key = key_of(result)
        if key not in earlier or (
            key not in held_back and covers(result.verdict, earlier[key].verdict)
        ):
            fresh[key] = result
    whole = not (cut_short(new.run) or missing_shards(new.run))
    # Drawn models are compared by their causes, so only a whole night's replace the last ones.
    keeps_drawn = not (whole and _judged_drawn(new))
    still = old.results if keeps_drawn else list(undrawn(old))
    kept = [result for result in still if key_of(result) not in fresh]
    causes = {cause for result in kept for cause in result.causes if cause} & set(old.folders)
    run = {**(new if whole else old).run, "accepted_losses": msgspec.to_builtins(accepted)}
    run["known_issues"] = {**old.run["known_issues"], **new.run["known_issues"]}
    return StackReport(
        run,
        [*fresh.values(), *kept],
        {**{cause: old.explanations[cause] for cause in causes}, **new.explanations},
        {**{cause: old.folders[cause] for cause in causes}, **new.folders},
        new.replays if whole else [*old.replays, *(r for r in new.replays if r not in old.replays)],
    )


def still_accepted(accepted: AcceptedLosses, losses: Losses, new: StackReport) -> AcceptedLosses:
    """Return the accepted losses that have not come back.

    One that has come back is no longer accepted, so losing it again makes a night red.
    """
    back = {key_of(result) for result in new.results if judged(result.verdict)}
    if _judged_drawn(new):
        back.add(_DRAWN)
    checks = [key for key in accepted.checks if key in losses.checks or key not in back]
    return AcceptedLosses(
        checks, [each.part for each in losses.doubts if each.part in accepted.doubts]
    )


def with_accepted(accepted: AcceptedLosses, losses: Losses) -> AcceptedLosses:
    parts = {*accepted.doubts, *(doubt.part for doubt in losses.doubts)}
    return AcceptedLosses(sorted({*accepted.checks, *losses.checks}), sorted(parts))
