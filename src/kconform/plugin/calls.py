"""What happens around each test that has a ledger, in whichever process runs it."""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from typing import Any

import pytest

from kconform.core.errors import InputError
from kconform.core.result import OUT_OF_TIME
from kconform.plugin.budget import OutOfTime
from kconform.plugin.ledger import LEDGER, Abort, Ledger, Nonconformance, SmallEnough
from kconform.plugin.settings import SETTINGS

RECORDER = "kconform-recorder"


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    # xdist hands a worker its tests ahead of time.
    if item.config.stash[SETTINGS].budget.spent:
        pytest.skip(OUT_OF_TIME)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    ledger = item.stash.get(LEDGER, None)
    if ledger is None:
        return (yield)
    try:
        try:
            yield
        except (Nonconformance, SmallEnough) as failure:
            raise Nonconformance(ledger.explain() or str(failure)) from None
        except OutOfTime:
            ledger.cut = True
        return ledger.conclude()
    except Abort as why:
        ledger.abort = str(why)
        ledger.hurry("the run could not go on")
        ledger.explain()
        raise pytest.fail.Exception(ledger.abort, pytrace=False) from None
    except KeyboardInterrupt:
        _salvage(item.config, ledger)
        raise
    finally:
        item.user_properties += ledger.properties()


def _salvage(config: pytest.Config, ledger: Ledger) -> None:
    """An interrupted test gets no report, but some of its checks may have finished."""
    recorder: Any = config.pluginmanager.getplugin(RECORDER)
    if recorder is not None:
        ledger.hurry("the run was interrupted")
        ledger.explain()
        # The recorder says so itself when it closes the report.
        with contextlib.suppress(InputError):
            recorder.record(ledger.to_json())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if call.when == "call" and LEDGER in item.stash:
        item.stash[LEDGER].attach(report, call)
        del item.stash[LEDGER]
    return report
