"""Times one call of a file."""

from __future__ import annotations

import timeit
from collections.abc import Callable

from kconform.worker.server import progress

#: After the second call, timing ends at this many calls, or this many seconds in all.
_MOST_TIMED, _TIMED_SECONDS = 20, 0.1


def latency(call: Callable[[], object], device: str) -> float | None:
    """Return the seconds that the quickest of several calls takes.

    Return None on a device that only imitates the real one, where the time would mean nothing.
    """
    if device in ("evaluator", "micro"):
        return None
    times: list[float] = []
    while len(times) < 2 or (len(times) < _MOST_TIMED and sum(times) < _TIMED_SECONDS):
        progress()
        times.append(timeit.timeit(call, number=1))
    return min(times)
