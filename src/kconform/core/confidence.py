"""Confidence bounds for a share of bad rows, such as lost ones, that was counted on a sample."""

from __future__ import annotations

import math

CONFIDENCE = 0.95
_TOLERANCE = 1e-7


def rows_to_show(share: float) -> int:
    """Return how many rows must all be good to show that the share of bad rows is below `share`."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-share))


def at_most(counted: float, rows: int) -> float:
    """Return an upper bound for the true share, given the share `counted` on this many rows.

    It is the exact one-sided bound of Clopper and Pearson, found by bisection.
    """
    # The product may lie a rounding error above the whole number that it stands for.
    bad = math.ceil(counted * rows - 1e-9)
    low, high = bad / rows, 1.0
    while high - low > _TOLERANCE:
        middle = (low + high) / 2
        if _chance_of_at_most(bad, rows, middle) > 1 - CONFIDENCE:
            low = middle
        else:
            high = middle
    return high


def _chance_of_at_most(bad: int, rows: int, share: float) -> float:
    """Return the binomial probability of at most `bad` bad rows, if the true share is `share`."""

    def chance(count: int) -> float:
        ways = math.lgamma(rows + 1) - math.lgamma(count + 1) - math.lgamma(rows - count + 1)
        return math.exp(ways + count * math.log(share) + (rows - count) * math.log1p(-share))

    return sum(map(chance, range(bad + 1)))
