"""The time that a run may take."""

from __future__ import annotations

import argparse
import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from typing import NoReturn

#: How long work that began within the budget may go on after it.
GRACE_SECONDS = 30.0
#: The longest delay, in seconds, that `setitimer` accepts on every platform.
_LONGEST_TIMER = 10**8


class OutOfTime(BaseException):
    """The budget has run out.

    It is not an Exception, so that Hypothesis does not take it for a failure and shrink it.
    """


def minutes(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) * 60 < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a positive number of minutes, got {text!r}")


class Budget:
    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds
        self._end = math.inf if seconds is None else time.monotonic() + seconds

    @property
    def left(self) -> float:
        return self._end - time.monotonic()

    @property
    def spent(self) -> bool:
        return self.left <= 0

    @contextlib.contextmanager
    def enforced(self) -> Iterator[None]:
        """Raise OutOfTime in the block once the budget and the grace period are both over."""
        allowed = self.left + GRACE_SECONDS
        if allowed <= 0:
            raise OutOfTime
        if allowed > _LONGEST_TIMER or threading.current_thread() is not threading.main_thread():
            yield
            return
        before = signal.signal(signal.SIGALRM, _ring)
        signal.setitimer(signal.ITIMER_REAL, allowed)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, before)


def _ring(*_: object) -> NoReturn:
    raise OutOfTime
