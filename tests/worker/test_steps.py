"""A step's result is kept for the model's other checks."""

import gc
import weakref

import pytest

from kconform.core.finding import Stage
from kconform.worker.steps import Breakdown, once, run_step


class Session:
    pass


def test_a_failure_that_is_kept_holds_nothing_of_its_callers():
    results, sessions = {}, weakref.WeakSet()

    def check():
        sessions.add(session := Session())
        with pytest.raises(Breakdown) as raised:
            once(results, "key", lambda: run_step(Stage.CONVERT, int, "x"))
        return session and raised.value.finding.detail

    assert check() == check() and "invalid literal" in check()
    gc.collect()
    assert not sessions
