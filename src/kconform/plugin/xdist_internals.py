"""All that kconform uses of xdist's private parts."""

from __future__ import annotations

from typing import Any

import pytest

from kconform.plugin.guard import require_private
from kconform.plugin.rounds import FRESH
from kconform.plugin.settings import SETTINGS


def budget_scheduler(session: pytest.Session, log: Any) -> Any:
    """xdist's scheduling by group, but it ends at the budget and repeats rounds until then."""
    methods = ("_reschedule", "_assign_work_unit", "_split_scope")
    paths = (f"xdist.scheduler:LoadGroupScheduling.{name}" for name in methods)
    require_private("pytest-xdist", "--budget", *paths)
    from xdist.scheduler import LoadGroupScheduling  # type: ignore[import-untyped]

    class BudgetScheduling(LoadGroupScheduling):  # type: ignore[misc]
        def __init__(self, session: pytest.Session, log: Any) -> None:
            super().__init__(session.config, log)
            self._session = session
            self._settings = session.config.stash[SETTINGS]
            #: Ids for the repeats' tests, in the order in which `Endless` makes them.
            self._later: list[str] = []

        def _reschedule(self, node: Any) -> None:
            if self._settings.budget.spent:
                self.workqueue.clear()
            else:
                self._refill()
            super()._reschedule(node)
            # xdist ends the run as soon as it sees an empty queue.
            self._refill()

        def _assign_work_unit(self, node: Any) -> None:
            known = self.registered_collections[node]
            known += self._later[len(known) - len(self.collection) :]
            super()._assign_work_unit(node)

        def schedule(self) -> None:
            super().schedule()
            self._session.testscollected = len(self.collection or ()) + len(self._later)

        def _refill(self) -> None:
            if (
                self.workqueue
                or not self._settings.rounds_per_repeat
                or self._settings.budget.spent
            ):
                return
            fresh = [each for each in self.collection if self._split_scope(each).startswith(FRESH)]
            repeat = fresh and 1 + len(self._later) // len(fresh)
            for first in fresh:
                name, _, group = first.rpartition("@")
                # In a repeat, a test that ran early goes back into the group of its round.
                group = f"{group.partition(',')[0]}, repeat {repeat}"
                self._later.append(f"{name} in repeat {repeat}@{group}")
                self.workqueue.setdefault(group, {})[self._later[-1]] = False
            self._session.testscollected = len(self.collection) + len(self._later)

    return BudgetScheduling(session, log)


def copy_nothing_to_hosts(config: pytest.Config) -> None:
    """xdist would copy pytest to each host. One that has kconform has pytest already."""
    require_private("pytest-xdist", "--tx", "xdist.workermanage:NodeManager._getrsyncdirs")
    distributed: Any = config.pluginmanager.getplugin("dsession")
    distributed.nodemanager.roots = []
