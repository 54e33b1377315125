"""A pytest plugin that tries the mutants in each check of the real suite."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path

import pytest

from kconform.checking.checker import Checked, Checker
from kconform.checking.packing import Packs
from kconform.core.case import Case
from kconform.core.reason import Reason, Why
from kconform.core.result import Verdict
from kconform.core.route import Route
from kconform.plugin.collected import is_conformance_test, place_of
from scripts.mutants.mutant import Mutant
from scripts.mutants.run_folder import RunFolder
from scripts.mutants.trials import CONFIRMED, Bench, PackedWith

_ALL_CAUGHT = "every mutant of this route is caught"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--mutants", type=Path, metavar="DIR", help="the folder of the mutants' run")


def pytest_configure(config: pytest.Config) -> None:
    hunt, patch = Hunt(RunFolder(config.option.mutants)), pytest.MonkeyPatch()

    def confirmed(checker: Checker, case: Case, route: Route, device: str | None = None) -> Checked:
        return hunt.check(checker, case, route, device or checker.default_device(route))

    patch.setattr(Checker, "confirmed", confirmed)
    patch.setattr("kconform.plugin.conformance.in_packs", hunt.in_packs)
    config.add_cleanup(patch.undo)
    config.pluginmanager.register(hunt)


class Hunt:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._mutants = folder.mutants()
        #: The route of the test that is running.
        self.route: str | None = None
        #: A file can be both a pinned case and a witness, and is one check all the same.
        self._files: dict[tuple[Case, Route, str], Checked] = {}
        #: By route and device: the latest packs, which may serve several tests.
        self._packed: dict[tuple[str, str], PackedWith] = {}

    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        """`--route` would add tests that the plain profile leaves out, so deselect instead."""
        routes = {each.route for each in self._mutants}
        config.hook.pytest_deselected(items=[i for i in items if _route_of(i) not in routes])
        items[:] = [item for item in items if _route_of(item) in routes]
        # Triage of a wrong deep network takes many conversions, so small models try first.
        items.sort(key=lambda item: item.path.stem == "test_blocks")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self.route = _route_of(item)
        yield
        if not self._alive():
            pytest.skip(_ALL_CAUGHT)

    def in_packs(
        self,
        checker: Checker,
        cases: Sequence[Case],
        route: Route,
        device: str,
        size: int,
        convert: bool = False,
    ) -> Packs:
        """Each model meets the mutants alone. One that catches a mutant then tries its pack."""
        self._packed[route.name, device] = PackedWith(cases, size, convert)
        return Packs()

    def check(self, checker: Checker, case: Case, route: Route, device: str) -> Checked:
        """Stands in for `Checker.confirmed`. The test never sees a new finding."""
        if route.name != self.route:
            # A test may try another route for advice. A new finding there need not fail it.
            return CONFIRMED(checker, case, route, device)
        if case.path is None:
            notes, packed = self._folder.notes, self._packed.get((route.name, device))
            return self._hunted(Bench(checker, case, route, device, notes, packed))
        if (key := (case, route, device)) not in self._files:
            self._files[key] = self._hunted(Bench(checker, *key, self._folder.notes))
        return self._files[key]

    def _hunted(self, bench: Bench) -> Checked:
        case, route, alive = bench.case, bench.route, self._alive()
        if not alive:
            skipped = Verdict(reason=Reason(Why.OTHER, _ALL_CAUGHT))
            return Checked(case.name, case.family, (), route.name, bench.device, skipped)
        plain = bench.watch(alive)
        if plain.runs:
            self._folder.count_check(route.name)
        for mutant in alive:
            if plain.met(mutant) and not self._folder.is_caught(mutant):
                self._folder.add(bench.trial(mutant, plain))
        if new := plain.result.verdict.new:
            # A failure would end the test's models, and set Hypothesis shrinking.
            reason = Reason(Why.OTHER, f"red without a mutant: {new[0].text}")
            return replace(plain.result, verdict=Verdict.inconclusive(reason))
        return plain.result

    def _alive(self) -> list[Mutant]:
        own = (each for each in self._mutants if each.route == self.route)
        return [each for each in own if not self._folder.is_caught(each)]


def _route_of(item: pytest.Item) -> str | None:
    return place_of(item).route.name if is_conformance_test(item) else None
