"""Makes signals act like Ctrl-C, which writes the report and ends the workers."""

from __future__ import annotations

import signal
import sys
from collections.abc import Generator, Mapping
from functools import partial
from typing import Any

import pytest

from kconform.plugin.collected import is_conformance_test
from kconform.plugin.runtest import INTERRUPTED


class Signals:
    """A plugin that turns signals into KeyboardInterrupt, except during a repo's other tests."""

    def __init__(self, config: pytest.Config, numbers: list[signal.Signals]) -> None:
        self._config = config
        self._theirs = _swapped(dict.fromkeys(numbers, self._interrupt))

    def _interrupt(self, *_: Any) -> None:
        self._config.stash[INTERRUPTED] = True
        sys.unraisablehook = partial(_report_unless_interrupt, sys.unraisablehook)
        raise KeyboardInterrupt

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if is_conformance_test(item):
            return (yield)
        ours = _swapped(self._theirs)
        try:
            return (yield)
        finally:
            self._theirs = _swapped(ours)

    def restore(self) -> None:
        _swapped(self._theirs)


def _swapped(handlers: Mapping[signal.Signals, Any]) -> dict[signal.Signals, Any]:
    """Set these handlers, and return the earlier ones."""
    return {number: signal.signal(number, handler) for number, handler in handlers.items()}


def _report_unless_interrupt(report: Any, dropped: Any) -> None:
    """Report an exception that Python dropped in a finalizer, unless it is an interrupt.

    An interrupt is raised again before the next test.
    """
    if dropped.exc_type is not KeyboardInterrupt:
        report(dropped)
