"""Fills a time budget with more rounds, whose tests are made only when their turn comes.

A repeat is all the generated tests that were collected, again, with later round numbers. The tests
of the repeats are numbered on from the end of the collection, and xdist asks for them by number.
"""

from __future__ import annotations

import itertools
from dataclasses import replace
from functools import lru_cache
from typing import Any

import pytest

from kconform.plugin.settings import SETTINGS, Settings

#: The prefix of a generated test's xdist group name.
FRESH = "fresh "


class Endless(list[pytest.Item]):
    """The collected tests. An index beyond them gives a test of a later repeat."""

    def __init__(self, items: list[pytest.Item], rounds_per_repeat: int) -> None:
        super().__init__(items)
        self.fresh = [item for item in items if _group(item).startswith(FRESH)]
        self._rounds = rounds_per_repeat
        # Cached, since pytest needs `nextitem` to be the same object as the test that runs next.
        self._later = lru_cache(maxsize=4)(self._make)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int) and index >= len(self) and self.fresh:
            return self._later(index - len(self))
        return super().__getitem__(index)

    def _make(self, index: int) -> pytest.Item:
        repeats_before, position = divmod(index, len(self.fresh))
        first = self.fresh[position]
        assert isinstance(first, pytest.Function)
        old: Any = first.callspec.params["draws"]
        new = old + (repeats_before + 1) * self._rounds
        ids = [f"round{new}" if each == f"round{old}" else each for each in first.callspec._idlist]
        call = replace(first.callspec, params={**first.callspec.params, "draws": new}, _idlist=ids)
        return pytest.Function.from_parent(
            first.parent,
            name=f"{first.originalname}[{call.id}]",
            callspec=call,
            originalname=first.originalname,
        )


def _group(item: pytest.Item) -> str:
    marker = item.get_closest_marker("xdist_group")
    return str(marker.args[0]) if marker and marker.args else ""


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> bool | None:
    config = session.config
    settings = config.stash[SETTINGS]
    if settings.budget.seconds is None or config.pluginmanager.has_plugin("dsession"):
        return None
    if settings.rounds_per_repeat:
        session.items = Endless(session.items, settings.rounds_per_repeat)
    broken = session.testsfailed and not config.option.continue_on_collection_errors
    if hasattr(config, "workerinput") or config.option.collectonly or broken:
        return None
    _run_until_spent(session, settings)
    return True


def _run_until_spent(session: pytest.Session, settings: Settings) -> None:
    items = session.items
    repeat = len(items.fresh) if isinstance(items, Endless) else 0
    for index in itertools.count() if repeat else range(len(items)):
        if settings.budget.spent:
            return
        if index == session.testscollected:
            session.testscollected += repeat
        following = items[index + 1] if repeat or index + 1 < len(items) else None
        session.config.hook.pytest_runtest_protocol(item=items[index], nextitem=following)
        if session.shouldfail:
            raise session.Failed(session.shouldfail)
        if session.shouldstop:
            raise session.Interrupted(session.shouldstop)
