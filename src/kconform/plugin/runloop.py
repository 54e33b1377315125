"""Stops running conformance tests when the budget is spent, without calling it an interruption.

A repo's other tests come before them, and all run.
"""

from __future__ import annotations

from collections.abc import Generator

import pytest

from kconform.plugin.budget import Budget
from kconform.plugin.collected import is_conformance_test

_SPENT = "kconform's budget is spent"


class WithinBudget:
    """A plugin for a run that has a budget, in the controller and in each xdist worker."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        """Run the tests until the budget is spent, unless xdist runs them.

        pytest's own loop can only stop early by reporting a failure or an interruption.
        """
        config = session.config
        split = config.pluginmanager.has_plugin("dsession") or hasattr(config, "workerinput")
        broken = session.testsfailed and not config.option.continue_on_collection_errors
        if split or broken or config.option.collectonly:
            return None
        for item, following in zip(session.items, [*session.items[1:], None], strict=False):
            if self._budget.spent and is_conformance_test(item):
                break
            config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            if session.shouldfail:
                raise session.Failed(session.shouldfail)
            if session.shouldstop:
                raise session.Interrupted(session.shouldstop)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Stop an xdist worker once the budget is spent. Its controller then stops the others."""
        result = yield
        # The stop reaches every worker, so it is only safe in a run without a repo's other tests.
        # Those would come first.
        items = item.session.items
        only_ours = bool(items) and is_conformance_test(items[0])
        if only_ours and self._budget.spent and hasattr(item.config, "workerinput"):
            item.session.shouldstop = item.session.shouldstop or _SPENT
        return result

    @pytest.hookimpl(wrapper=True, specname="pytest_runtestloop")
    def pytest_runtestloop_of_xdist(self) -> Generator[None, object, object]:
        """Swallow the interrupt that xdist raises when a worker stops at the budget."""
        try:
            return (yield)
        except KeyboardInterrupt as stop:
            if stop.args != (_SPENT,):
                raise
            return True
