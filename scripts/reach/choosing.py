"""Chooses the samples that reach the most for their cost."""

from __future__ import annotations

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

#: What a feature is worth, by its first word.
WORTH = {
    "operator": 10_000,
    "mutant": 50,
    "op": 8,
    "line": 4,
    "values": 3,
    "edge": 2,
    "setting": 2,
    "context": 1,
    "pair": 0.5,
}


@dataclass(frozen=True)
class Sample:
    #: Its operator's name, and its number among that one's candidates.
    key: tuple[str, int]
    features: Set[str]
    cost: float


def choose(samples: Sequence[Sample], budget: float) -> list[Sample]:
    """Return samples within the budget, each the one that adds the most for its cost."""
    worth = _worth(samples)
    waiting = [(-float("inf"), number) for number in range(len(samples))]
    chosen = []
    while waiting:
        _, number = heapq.heappop(waiting)
        sample = samples[number]
        gain = math.fsum(map(worth.__getitem__, worth.keys() & sample.features)) / sample.cost
        if not gain or sample.cost > budget:
            continue
        # Gains only fall, so one that still beats the others' old gains is the best.
        if waiting and gain < -waiting[0][0]:
            heapq.heappush(waiting, (-gain, number))
            continue
        chosen.append(sample)
        budget -= sample.cost
        for feature in sample.features:
            worth.pop(feature, None)
    return chosen


def _worth(samples: Sequence[Sample]) -> dict[str, float]:
    """Features of one kind that always come together, such as a handler's lines, count as one."""
    reached_by = defaultdict(list)
    for number, sample in enumerate(samples):
        for feature in sample.features:
            reached_by[feature].append(number)
    groups: Mapping[str, tuple[str, tuple[int, ...]]] = {
        feature: (feature.split()[0], tuple(numbers)) for feature, numbers in reached_by.items()
    }
    sizes = Counter(groups.values())
    return {feature: WORTH[group[0]] / sizes[group] for feature, group in groups.items()}
