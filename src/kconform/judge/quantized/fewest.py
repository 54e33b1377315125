"""Finds the fewest layers that must stay in floats for a file to be good enough."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Mapping, Sequence

Layers = frozenset[str]


def fewest(
    groups: Sequence[Layers],
    costs: Mapping[str, int],
    is_good: Callable[[Layers], bool],
    most_tries: float = math.inf,
) -> Layers | None:
    """Return a set of layers that makes the file good, and none of which can be spared.

    Return None if even all the groups do not. The groups come with the most harmful first.

    Each call of `is_good` takes a quantization, so the search bisects. It makes about 2
    log2(groups) calls to find enough groups, and as many again for each layer that it keeps. After
    `most_tries` of the latter calls, the cheaper layers are kept without being tried.
    """

    def first(count: int) -> Layers:
        return Layers().union(*groups[:count])

    low, high = 0, 1
    while not is_good(first(high)):
        if high >= len(groups):
            return None
        low, high = high, min(2 * high, len(groups))
    enough = bisect.bisect_left(range(high), True, low + 1, key=lambda n: is_good(first(n)))
    kept = first(enough)
    waiting = [sorted(kept, key=lambda layer: (-costs.get(layer, 0), layer))]
    while waiting and most_tries > 0:
        some = waiting.pop()
        most_tries -= 1
        if (rest := kept.difference(some)) and is_good(rest):
            kept = rest
        elif len(some) > 1:
            # The costlier half is tried first.
            waiting += [some[len(some) // 2 :], some[: len(some) // 2]]
    return kept
