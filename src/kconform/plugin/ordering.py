"""Groups the conformance tests, divides the groups among shards, and orders them."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Collection, Generator, Mapping
from enum import IntEnum
from typing import NamedTuple

import pytest

from kconform.core.case import Case
from kconform.plugin.collected import ROUND, is_conformance_test, params_of, place_of
from kconform.plugin.progress import ELSEWHERE
from kconform.plugin.settings import SETTINGS, Settings
from kconform.plugin.shard import Shard
from kconform.report.replay import Failure

#: Replays go first, but after this many of their models a fresh one gets its turn.
_REPLAYS_IN_A_ROW = 50
#: Under a budget, one generated test runs early after every so many other groups.
_EARLY_EVERY = 8


class Phase(IntEnum):
    REPLAY = 0
    PINNED = 1
    WITNESS = 2
    SWEEP = 3
    OTHER = 4
    GENERATED = 5


class Group(NamedTuple):
    """Tests of the same models. On one worker, they share each model's reference and export."""

    phase: Phase
    name: str
    round: int = 0

    def __str__(self) -> str:
        return f"{self.name}, round {self.round}" if self.phase is Phase.GENERATED else self.name


#: Keras 2 needs a worker of its own, whose imports only one process should pay for.
KERAS_2 = Group(Phase.PINNED, "Keras 2")
#: Set on a test to name its group, where `group_of` cannot tell that from its parameters.
GROUP = pytest.StashKey[Group]()
#: On the config: groups that shards count, although this run may not have collected them.
MORE_GROUPS = pytest.StashKey[Collection[Group]]()


def group_of(item: pytest.Item) -> Group:
    params = params_of(item)
    if GROUP in item.stash:
        return item.stash[GROUP]
    if isinstance(failure := params.get("failure"), Failure):
        return Group(Phase.REPLAY, f"replay {failure.case.name}")
    if ROUND in params:
        return Group(Phase.GENERATED, item.name.split("[")[0].removeprefix("test_"), params[ROUND])
    if isinstance(case := params.get("pinned_case"), Case):
        return KERAS_2 if case.keras == 2 else Group(Phase.PINNED, case.name)
    return Group(Phase.OTHER, item.nodeid.split("[")[0])


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(
    config: pytest.Config, items: list[pytest.Item]
) -> Generator[None, None, None]:
    """Keep this shard's conformance tests, order them, and mark their groups for xdist.

    A repo's other tests stay in every shard, and in their order.
    """
    settings = config.stash[SETTINGS]
    groups = {item: group_of(item) for item in items if is_conformance_test(item)}
    yield
    ours = [item for item in items if item in groups]
    if shard := settings.shard:
        every = {*groups.values(), *config.stash.get(MORE_GROUPS, ())}
        share = _share(every, settings, shard)
        others = {i for i in ours if not (_replays_in(i, shard) or groups[i] in share)}
        ours = [item for item in ours if item not in others]
        items[:] = [item for item in items if item not in others]
        config.hook.pytest_deselected(items=list(others))
        config.stash[ELSEWHERE] = len(others)
    early: list[pytest.Item] = []
    if settings.budget.seconds is None:
        items.sort(key=lambda item: not _is_replay(item))
    else:
        early = _early_tests(ours, groups)
        items[:] = [*(i for i in items if i not in groups), *_by_priority(ours, groups, early)]
    for item in ours:
        if groups[item].phase is not Phase.OTHER:
            name = f"{groups[item]}, early" if item in early else str(groups[item])
            item.add_marker(pytest.mark.xdist_group(name))


def _is_replay(item: pytest.Item) -> bool:
    return isinstance(params_of(item).get("failure"), Failure)


def _replays_in(item: pytest.Item, shard: Shard) -> bool:
    """Return whether the test replays a failure, and belongs to this shard.

    If possible it goes to the shard that found it, since the others may not have the failure.
    """
    if not _is_replay(item):
        return False
    failure = params_of(item)["failure"]
    if failure.shard:
        number, of = failure.shard
        if of == shard.of:
            return bool(number == shard.number)
    return shard.takes(zlib.crc32(failure.case.name.encode()))


def _share(groups: set[Group], settings: Settings, shard: Shard) -> set[Group]:
    """Return this shard's groups. They are dealt in turn, so each shard gets some of each phase."""
    every = {group for group in groups if group.phase is not Phase.REPLAY}
    # An open-ended run has collected only this shard's rounds.
    own = {g for g in every if g.phase is Phase.GENERATED and settings.fills_budget}
    even = sorted(group for group in every - own if group.round % 2 == 0)
    # Odd rounds have fewer routes. Backwards, so that no shard gets every round of a slow test.
    ordered = even + sorted((group for group in every - own if group.round % 2), reverse=True)
    return own | {group for position, group in enumerate(ordered) if shard.takes(position)}


def _early_tests(
    items: list[pytest.Item], groups: Mapping[pytest.Item, Group]
) -> list[pytest.Item]:
    """Return each generated test of the first round on one route, to be run early.

    That way even a run with a short budget checks some new models.
    """
    rounds: dict[Group, list[pytest.Item]] = defaultdict(list)
    for item in items:
        if groups[item].phase is Phase.GENERATED:
            rounds[groups[item]].append(item)
    if sum(map(len, rounds.values())) == len(items):
        return []
    first = min((group.round for group in rounds), default=0)
    choices = [
        [item for item in each if place_of(item).route.main] or each
        for group, each in rounds.items()
        if group.round == first
    ]
    return [each[number % len(each)] for number, each in enumerate(choices)]


def _by_priority(
    items: list[pytest.Item], groups: Mapping[pytest.Item, Group], early: list[pytest.Item]
) -> list[pytest.Item]:
    """Order the tests with the fixed ones before the generated rounds, which a budget may cut."""
    members: dict[Group, list[pytest.Item]] = defaultdict(list)
    for item in items:
        if item not in early:
            members[groups[item]].append(item)
    order = sorted(members, key=lambda group: (group.phase, group.round))
    fixed = sum(group.phase is not Phase.GENERATED for group in order)
    replays = sum(group.phase is Phase.REPLAY for group in order)
    # After at least one other group, whose first result comes sooner.
    start = min(max(replays, 1), _REPLAYS_IN_A_ROW)
    runs = [members[group] for group in order]
    for number, item in reversed(list(enumerate(early))):
        runs.insert(min(start + number * _EARLY_EVERY, fixed), [item])
    return [item for run in runs for item in run]
