"""The pytest plugin behind the suite. It is loaded by `-p kconform.plugin`, never on its own."""

from __future__ import annotations

import gc
import os
import platform
import signal
import sys
import threading
from collections.abc import Generator
from functools import partial
from typing import Any

import pytest

from kconform.core.errors import InputError
from kconform.core.text import printable
from kconform.plugin import runtest
from kconform.plugin.hosts import Hosts
from kconform.plugin.options import add_suite_options
from kconform.plugin.progress import Progress
from kconform.plugin.recorder import Recorder
from kconform.plugin.runloop import WithinBudget
from kconform.plugin.selection import selection
from kconform.plugin.settings import SETTINGS, read_settings
from kconform.processes.capacity import capacity

_PROBLEM = pytest.StashKey[str]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add_suite_options(parser.getgroup("kconform").addoption)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    # Nearly all objects made during collection stay alive, so garbage collection is wasted time.
    gc.disable()
    early_config.add_cleanup(gc.enable)
    if early_config.pluginmanager.has_plugin("xdist"):
        args.insert(0, "--dist=loadgroup")


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, object]:
    option = config.option
    can_split = config.pluginmanager.has_plugin("xdist") and not hasattr(config, "workerinput")
    if option.every_core and can_split and option.numprocesses is None and not option.tx:
        option.numprocesses = "auto"
    return (yield)


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers() -> int | None:
    """xdist would count the host's cores, whatever this process may use of them."""
    return None if os.environ.get("PYTEST_XDIST_AUTO_NUM_WORKERS") else capacity()


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "main_routes: by default, run on the main routes only")
    config.addinivalue_line("markers", "converter_routes: as main_routes, but fewer when quick")
    config.addinivalue_line("markers", "export_routes: run on the routes of kconform export only")
    config.addinivalue_line("markers", "quantizing_routes: run on the routes that quantize only")
    config.addinivalue_line("markers", "thorough: leave out of the quick profile")
    config.addinivalue_line("markers", "every_device: collect absent devices too, as skips")
    if not config.pluginmanager.has_plugin("xdist"):
        config.addinivalue_line("markers", "xdist_group(name): tests that share their models")
    if config.option.help or config.option.markers:
        return
    worker = hasattr(config, "workerinput")
    try:
        config.stash[SETTINGS] = settings = read_settings(config)
    except InputError as error:
        if not worker:
            raise pytest.UsageError(printable(str(error))) from None
        config.stash[_PROBLEM] = str(error)
        return
    register = config.pluginmanager.register
    register(runtest)
    if settings.budget.seconds is not None:
        register(WithinBudget(settings.budget))
    # xdist ends a worker whose controller is gone with SIGINT, which a background job ignores.
    _interrupt_on(config, [signal.SIGINT] if worker else [signal.SIGINT, signal.SIGTERM])
    if not worker:
        progress = Progress(settings.budget)
        register(progress)
        register(Recorder(settings, progress, selection(config)), runtest.RECORDER)
        if config.getoption("tx", None):
            register(Hosts(config))


def _interrupt_on(config: pytest.Config, signals: list[signal.Signals]) -> None:
    """Make each signal act like Ctrl-C, which writes the report and ends the workers."""

    def interrupt(*_: Any) -> None:
        config.stash[runtest.INTERRUPTED] = True
        sys.unraisablehook = partial(_report_unless_interrupt, sys.unraisablehook)
        raise KeyboardInterrupt

    if threading.current_thread() is threading.main_thread():
        for each in signals:
            before = signal.signal(each, interrupt)
            config.add_cleanup(partial(_restore, each, before))


def _report_unless_interrupt(report: Any, dropped: Any) -> None:
    """One that lands in a finalizer is raised again before the next test."""
    if dropped.exc_type is not KeyboardInterrupt:
        report(dropped)


def _restore(number: signal.Signals, handler: Any) -> None:
    signal.signal(number, handler)


@pytest.hookimpl(wrapper=True)
def pytest_collection(session: pytest.Session) -> Generator[None, object, object]:
    # xdist passes a worker's usage error on only once the session has begun.
    if problem := session.config.stash.get(_PROBLEM, None):
        raise pytest.UsageError(f"on the worker's host, {platform.node()}: {problem}")
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_report_header(config: pytest.Config) -> list[str]:
    settings = config.stash[SETTINGS]
    versions = ", ".join(f"{name} {version}" for name, version in settings.stack.versions.items())
    return [f"kconform: {settings.title}", f"stack: {versions}"]


def pytest_sessionstart(session: pytest.Session) -> None:
    """A fresh seed is shown at once, even without a header: the run may never reach its summary."""
    config = session.config
    terminal = config.pluginmanager.getplugin("terminalreporter")
    if not isinstance(terminal, pytest.TerminalReporter) or hasattr(config, "workerinput"):
        return
    settings = config.stash[SETTINGS]
    if settings.profile.nightly and (terminal.no_header or not terminal.showheader):
        terminal.write_line(f"kconform: {settings.title}")
        terminal.flush()
