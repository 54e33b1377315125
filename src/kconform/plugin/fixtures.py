"""The `conforms` fixture. Its own fixtures start with `kconform_`, to avoid a repo's names."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

import hypothesis
import pytest

from kconform.checking.checker import Checker
from kconform.checking.explain.explainer import Explainer, Policy
from kconform.core.paths import project_folders
from kconform.generation.layer_outputs import ANSWERER
from kconform.plugin.collected import Place
from kconform.plugin.conformance import Conformance
from kconform.plugin.hypothesis_internals import steady_draws
from kconform.plugin.item_results import ITEM_RESULTS, Nonconformance
from kconform.plugin.ordering import group_of
from kconform.plugin.settings import SETTINGS

_CONFORMANCE = pytest.StashKey[Conformance]()


@pytest.fixture(scope="session")
def kconform_checker(pytestconfig: pytest.Config) -> Iterator[Checker]:
    settings = pytestconfig.stash[SETTINGS]
    conditions = settings.conditions
    if not settings.is_suite:
        # Collection is over, so pytest has added the tests' folders.
        folders = (*project_folders(), str(pytestconfig.rootpath))
        conditions = replace(conditions, import_folders=folders)
    issues = [issue for issue in settings.issues if issue.id not in settings.fixed]
    with contextlib.closing(Checker(settings.stack, issues, conditions)) as checker:
        yield checker


@pytest.fixture(scope="session")
def kconform_explainer(pytestconfig: pytest.Config, kconform_checker: Checker) -> Explainer:
    return Explainer(kconform_checker, Policy(reproduce=pytestconfig.stash[SETTINGS].reproduce))


@pytest.fixture
def kconform_place(request: pytest.FixtureRequest) -> Place:
    """Each route and device that the run asks for."""
    if not hasattr(request, "param"):
        pytest.fail("name `conforms` among the test's arguments, so that it gets the routes")
    place: Place = request.param
    return place


@pytest.fixture
def kconform_round(request: pytest.FixtureRequest) -> None:
    """Seed a Hypothesis test. The seed leaves out the route, so all routes get the same models."""
    test = getattr(request.function, "__func__", request.function)
    if hypothesis.is_hypothesis_test(test):
        words = f"{request.config.stash[SETTINGS].seed} {test.__name__} {request.param}"
        hypothesis.seed(zlib.crc32(words.encode()))(test)


@pytest.fixture
def conforms(
    request: pytest.FixtureRequest,
    kconform_place: Place,
    kconform_round: None,
    kconform_checker: Checker,
    kconform_explainer: Explainer,
) -> Iterator[Conformance]:
    """Call it with a drawn model or a case file. It raises on a finding that is no known issue."""
    if kconform_explainer.scope != (group := group_of(request.node)):
        kconform_explainer.scope = group
        kconform_checker.pool.workers.retire_grown()
    settings = request.config.stash[SETTINGS]
    made = Conformance(kconform_checker, kconform_explainer, *kconform_place, settings)
    request.node.stash[ITEM_RESULTS] = made.results
    request.node.stash[_CONFORMANCE] = made
    token = ANSWERER.set(made.layer_outputs)
    with steady_draws():
        yield made
    ANSWERER.reset(token)
    del request.node.stash[_CONFORMANCE]


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Generator[None, Any, Any]:
    """Collect all the graphs that a Hypothesis test draws, and then check them in packs.

    A failing test is run a second time to shrink it. Only the suite's own tests are known to be
    safe to run twice, so other tests are left alone.
    """
    conforms = pyfuncitem.stash.get(_CONFORMANCE, None)
    if not (conforms and conforms.settings.is_suite and conforms.packs):
        return (yield)
    if conforms.results.checks or not hypothesis.is_hypothesis_test(pyfuncitem.function):
        return (yield)
    conforms.waiting = []
    result = yield
    if not conforms.catch_up():
        # Hypothesis draws the same graphs, meets the failure, and shrinks it.
        pyfuncitem.runtest()
        # The test fails even if the second run does not.
        raise Nonconformance
    return result
