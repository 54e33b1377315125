"""Hooks around each conformance test, in whichever process runs it."""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from typing import Any

import pytest

from kconform.core.errors import InputError
from kconform.core.reason import Reason, Why
from kconform.plugin.budget import OutOfTime
from kconform.plugin.collected import is_conformance_test, place_of
from kconform.plugin.item_results import (
    ITEM_RESULTS,
    Abort,
    ItemResults,
    Nonconformance,
    SmallEnough,
)
from kconform.plugin.settings import SETTINGS

RECORDER = "kconform-recorder"
INTERRUPTED = pytest.StashKey[bool]()
_NOT_STARTED = pytest.StashKey[bool]()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    # An interrupt is raised again here, since Python drops one that lands in a finalizer or in a
    # callback of the garbage collector.
    if INTERRUPTED in item.config.stash:
        raise KeyboardInterrupt
    # xdist queues tests on a worker ahead of time, so the budget may have ended since.
    if is_conformance_test(item) and item.config.stash[SETTINGS].budget.spent:
        item.stash[_NOT_STARTED] = True
        pytest.skip(str(Reason.of(Why.OUT_OF_TIME)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    results = item.stash.get(ITEM_RESULTS, None)
    if results is None:
        return (yield)
    try:
        try:
            yield
        except (Nonconformance, SmallEnough) as failure:
            raise Nonconformance(results.explain() or str(failure)) from None
        except OutOfTime:
            results.cut = True
        return results.conclude()
    except Abort as why:
        results.abort = str(why)
        results.hurry("the run could not go on")
        results.explain()
        raise pytest.fail.Exception(results.abort, pytrace=False) from None
    except KeyboardInterrupt:
        _salvage(item.config, results)
        raise
    finally:
        item.user_properties += results.properties()


def _salvage(config: pytest.Config, results: ItemResults) -> None:
    """Record the finished checks of an interrupted test, for which pytest makes no report."""
    recorder: Any = config.pluginmanager.getplugin(RECORDER)
    if recorder is not None:
        results.hurry("the run was interrupted")
        results.explain()
        # The recorder reports a write error itself when it closes the report.
        with contextlib.suppress(InputError):
            recorder.record(results.to_json())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if is_conformance_test(item):
        route, device = place_of(item)
        vars(report)["conformance_place"] = [route.name, device]
        if call.excinfo and report.failed:
            vars(report)["error_text"] = call.excinfo.exconly()
    if _NOT_STARTED in item.stash:
        vars(report)["out_of_time"] = True
        del item.stash[_NOT_STARTED]
    if call.when == "call" and ITEM_RESULTS in item.stash:
        item.stash[ITEM_RESULTS].attach(report, call)
        del item.stash[ITEM_RESULTS]
    return report
