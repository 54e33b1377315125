"""The pytest plugin behind the suite. It is loaded by `-p kconform.plugin`, never on its own."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

from kconform.errors import InputError
from kconform.options import add_shared_options, count
from kconform.plugin.ledger import LEDGER, Nonconformance
from kconform.plugin.recorder import Recorder
from kconform.plugin.settings import DEFAULT_SEED, PROFILES, SETTINGS, read_settings


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("kconform").addoption
    add(
        "--profile",
        choices=list(PROFILES),
        default="quick",
        help="how much to run (default: quick)",
    )
    add(
        "--seed",
        type=int,
        metavar="N",
        help=f"chooses the models (default: {DEFAULT_SEED}; for nightly, a fresh one)",
    )
    add(
        "--rounds", type=count, metavar="N", help="rounds of generated models (default: by profile)"
    )
    add(
        "--keras",
        type=int,
        choices=[2, 3],
        help="the Keras generation to generate models for (default: the one that tf.keras is)",
    )
    add(
        "--stack-name",
        metavar="NAME",
        help="what reports call this environment (default: from its versions)",
    )
    add("--strict-known", action="store_true", help="fail if a known issue's witness passes")
    add("--repro-known", action="store_true", help="write a reproduction for each known issue too")
    add_shared_options(add, default_routes="by profile")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "main_routes: by default, run on the main routes only")
    config.addinivalue_line("markers", "every_device: collect absent devices too, as skips")
    if config.option.help:
        return
    try:
        config.stash[SETTINGS] = settings = read_settings(config)
    except InputError as error:
        raise pytest.UsageError(str(error)) from None
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Recorder(settings), "kconform-recorder")


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    settings = node.config.stash[SETTINGS]
    node.workerinput["kconform"] = {
        "seed": settings.seed,
        "devices": settings.devices,
        "keras": settings.keras,
    }


def pytest_report_header(config: pytest.Config) -> list[str]:
    settings = config.stash[SETTINGS]
    versions = ", ".join(f"{name} {version}" for name, version in settings.stack.versions.items())
    return [
        f"kconform: profile {settings.profile.name}, seed {settings.seed}",
        f"stack: {versions}",
    ]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    ledger = item.stash.get(LEDGER, None)
    if ledger is None:
        return (yield)
    try:
        yield
    except Nonconformance as failure:
        raise Nonconformance(ledger.explain() or str(failure)) from None
    finally:
        item.user_properties += ledger.properties()
    return ledger.conclude()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if call.when == "call" and LEDGER in item.stash:
        item.stash[LEDGER].attach(report, call)
        del item.stash[LEDGER]
    return report
