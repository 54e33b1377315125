"""How far a run got: which tests ended, and why the others did not."""

from __future__ import annotations

from typing import Any

import pytest

from kconform.plugin.budget import Budget

#: How the ids of the suite's tests begin.
SUITE = "suites/"
#: The number of selected tests that the run leaves to other shards.
ELSEWHERE = pytest.StashKey[int]()


class Progress:
    """A plugin for pytest's controller that tracks which tests have ended."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        #: False for a run of other tests, such as kconform's own.
        self.of_the_suite = False
        self.elsewhere = 0
        self.has_rounds = False
        #: The tests that are the same whatever the seed.
        self._fixed: set[str] = set()
        self._ended: set[str] = set()
        self._running: set[str] = set()
        #: The tests that a worker died in, and that have not run to their end since.
        self._lost: set[str] = set()
        self._cut: set[str] = set()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.pytest_xdist_node_collection_finished([item.nodeid for item in session.items])
        self.elsewhere = session.config.stash.get(ELSEWHERE, 0)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self.of_the_suite |= any(each.startswith(SUITE) for each in ids)
        self.has_rounds |= any("[round" in each for each in ids)
        self._fixed.update(each for each in ids if "[round" not in each)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self.elsewhere = getattr(node, "workeroutput", {}).get("elsewhere", self.elsewhere)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if nodeid in self._running:
            self._lost.add(nodeid)
        self._running.add(nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if getattr(report, "out_of_time", False) or getattr(report, "kconform", {}).get("cut"):
            self._cut.add(report.nodeid)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._running.discard(nodeid)
        if nodeid not in self._cut:
            self._lost.discard(nodeid)
            self._ended.add(nodeid)

    @property
    def unfinished(self) -> int:
        """How many tests did not end. Generated tests do not count, since there are always more."""
        return len(self._fixed - self._ended)

    def stopped(self, session: pytest.Session, exitstatus: int) -> str | None:
        """Why the run ended early, as the value of `stopped` in run.json."""
        codes = pytest.ExitCode
        orderly = exitstatus in (codes.OK, codes.TESTS_FAILED, codes.NO_TESTS_COLLECTED)
        if not orderly or session.shouldfail or session.shouldstop or self._running or self._lost:
            return "interrupted"
        if len(self._ended) < session.testscollected:
            return "budget" if self._budget.spent else "interrupted"
        return None
