"""Finds the first layer that diverges, by making the layers' results outputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kconform.checking.explain.trial import Trial
from kconform.core.case import Case
from kconform.core.result import Margin
from kconform.core.sites import Site

#: The most layers whose results are made outputs ("tapped") at once, since each of the reference's
#: noisy runs keeps them all. A deeper model takes several passes.
MOST_TAPS = 24


@dataclass(frozen=True)
class Divergence:
    layers: tuple[Margin, ...] = ()
    first: Site | None = None


def describe(site: Site) -> str:
    return f"{site.facts.get('name', site.key)} ({site.op})"


def trace(trial: Trial, case: Case, sites: Sequence[Site]) -> Divergence:
    """Return the first layer that is wrong, narrowing down a range of layers pass by pass."""
    margins: dict[int, Margin] = {}
    low, high = 0, len(sites) - 1
    while untapped := [i for i in _spread(low, high) if i not in margins]:
        verdict = trial.run(replace(case, taps=tuple(sites[i].key for i in untapped))).verdict
        measured = {margin.output: margin for margin in verdict.margins}
        outputs = {i: f"node_{sites[i].key}" for i in untapped}
        found = {i: measured[output] for i, output in outputs.items() if output in measured}
        margins |= found
        wrong = [i for i, margin in margins.items() if margin.share > 1]
        if not wrong or not found:
            break
        high = min(wrong)
        low = max((i + 1 for i in margins if i < high), default=0)
    order = sorted(margins)
    return Divergence(
        tuple(replace(margins[i], output=describe(sites[i])) for i in order),
        next((sites[i] for i in order if margins[i].share > 1), None),
    )


def _spread(low: int, high: int) -> list[int]:
    """Return at most MOST_TAPS positions, evenly spread from `low` to `high`."""
    count = min(MOST_TAPS, high - low + 1)
    return sorted({high - (high - low) * n // max(count - 1, 1) for n in range(count)})
