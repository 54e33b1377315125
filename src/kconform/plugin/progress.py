"""How far a run got: which tests ended, and why the others did not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pytest

from kconform.plugin.budget import Budget
from kconform.plugin.collected import ROUND, is_conformance_test, params_of
from kconform.plugin.settings import SETTINGS

#: The number of selected tests that the run leaves to other shards.
ELSEWHERE = pytest.StashKey[int]()


@dataclass(frozen=True)
class Collected:
    """The conformance tests of a run. Under xdist, only the workers know them."""

    #: The ids of those that are the same whatever the seed.
    fixed: Sequence[str] = ()
    #: How many are generated, and how many are left to other shards.
    generated: int = 0
    elsewhere: int = 0
    #: With `--op`: the operators that their models had.
    ops_met: Sequence[str] = ()

    @property
    def any(self) -> bool:
        return bool(self.fixed or self.generated)


def collected_in(session: pytest.Session) -> Collected:
    ours = list(filter(is_conformance_test, session.items))
    fixed = [item.nodeid for item in ours if ROUND not in params_of(item)]
    stash = session.config.stash
    met = sorted(stash[SETTINGS].focus.met)
    return Collected(fixed, len(ours) - len(fixed), stash.get(ELSEWHERE, 0), met)


class Progress:
    """A plugin for pytest's controller that tracks which tests have ended."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.collected = Collected()
        self._ended: set[str] = set()
        self._running: set[str] = set()
        #: The tests that a worker died in, and that have not run to their end since.
        self._lost: set[str] = set()
        self._cut: set[str] = set()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.collected = collected_in(session)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if told := getattr(node, "workeroutput", {}).get("kconform"):
            met = [*self.collected.ops_met, *told["ops_met"]]
            self.collected = Collected(**told | {"ops_met": met})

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
        return len(set(self.collected.fixed) - self._ended)

    def stopped(self, session: pytest.Session, exitstatus: int) -> str | None:
        """Return why the run ended early, if it did, as the value of `stopped` in run.json."""
        codes = pytest.ExitCode
        orderly = exitstatus in (codes.OK, codes.TESTS_FAILED, codes.NO_TESTS_COLLECTED)
        if not orderly or session.shouldfail or session.shouldstop or self._running or self._lost:
            return "interrupted"
        if len(self._ended) < session.testscollected:
            return "budget" if self._budget.spent else "interrupted"
        return None
