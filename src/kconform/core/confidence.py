"""What a share that was counted on some rows says about all the rows that will come."""

from __future__ import annotations

import math

CONFIDENCE = 0.95


def rows_to_show(share: float) -> int:
    """Return how many rows, none of them bad, show that under this share of all rows is bad."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-share))


def at_most(counted: float, rows: int) -> float:
    """Return the exact one-sided upper bound (Clopper and Pearson) for a share counted on rows."""
    bad = math.ceil(counted * rows - 1e-9)
    low, high = bad / rows, 1.0
    while high - low > 1e-7:
        middle = (low + high) / 2
        if _chance_of_at_most(bad, rows, middle) > 1 - CONFIDENCE:
            low = middle
        else:
            high = middle
    return high


def _chance_of_at_most(bad: int, rows: int, share: float) -> float:
    def chance(count: int) -> float:
        ways = math.lgamma(rows + 1) - math.lgamma(count + 1) - math.lgamma(rows - count + 1)
        return math.exp(ways + count * math.log(share) + (rows - count) * math.log1p(-share))

    return sum(map(chance, range(bad + 1)))
