"""The pytest plugin with `conforms` and the suite's options. Only `-p kconform.plugin` loads it."""

from __future__ import annotations

import gc
import os
import platform
import signal
import threading
from collections.abc import Generator
from dataclasses import asdict
from functools import partial
from pathlib import Path

import pytest

from kconform.core.errors import InputError
from kconform.core.paths import ROOT
from kconform.core.text import printable
from kconform.plugin import fixtures, matrix, options, ordering, runtest
from kconform.plugin.given import given_options
from kconform.plugin.hosts import Hosts
from kconform.plugin.hypothesis_internals import require_internals, steady_draws
from kconform.plugin.progress import Progress, collected_in
from kconform.plugin.recorder import Recorder
from kconform.plugin.runloop import WithinBudget
from kconform.plugin.selection import selection
from kconform.plugin.settings import SETTINGS, read_settings
from kconform.plugin.signals import Signals
from kconform.processes.capacity import capacity

#: On an xdist worker: why its settings could not be read.
_PROBLEM = pytest.StashKey[str]()
#: The short option names that another plugin or a conftest has taken.
_TAKEN = pytest.StashKey[list[str]]()
#: The suite's process collects garbage after this many new objects.
_OBJECTS_BETWEEN_PASSES = 200_000


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    options.add_long_names(parser)
    # If a conftest's `pytest_plugins` loads this, the next hook is already under way.
    if any(name.endswith("conftest.py") for name, _ in pluginmanager.list_name_plugin()):
        options.add_short_names(parser)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    """Add the short option names, after other plugins and conftests have added their options.

    They come last, since `--timeout` or `--device` may be another plugin's.
    """
    is_suite = early_config.rootpath.resolve() == ROOT
    if is_suite:
        # Nearly all objects made during collection stay alive, so frequent passes are wasted.
        early_config.add_cleanup(partial(gc.set_threshold, *gc.get_threshold()))
        gc.set_threshold(_OBJECTS_BETWEEN_PASSES)
    if early_config.pluginmanager.has_plugin("xdist"):
        args.insert(0, "--dist=loadgroup")
    paths = early_config.known_args_namespace.file_or_dir
    for value in options.values_in(args):
        if value in paths:
            paths.remove(value)
    yield
    taken = options.add_short_names(parser)
    if is_suite:
        args[:] = [options.long_name(a) if a.partition("=")[0] in taken else a for a in args]
    else:
        early_config.stash[_TAKEN] = taken


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, object]:
    """Turn `--every-core` into xdist's `-n auto`, unless `-n` or `--tx` is given."""
    option = config.option
    can_split = config.pluginmanager.has_plugin("xdist") and not hasattr(config, "workerinput")
    every_core = given_options(config).every_core
    if every_core and can_split and option.numprocesses is None and not option.tx:
        option.numprocesses = "auto"
    return (yield)


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    """Return the suite's number of processes for `-n auto`, or None to leave it to xdist.

    xdist would count the host's cores, whatever this process may use of them.
    """
    theirs = config.rootpath.resolve() != ROOT or os.environ.get("PYTEST_XDIST_AUTO_NUM_WORKERS")
    return None if theirs else capacity()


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
    require_internals()
    try:
        config.stash[SETTINGS] = settings = read_settings(config)
    except InputError as error:
        if not worker:
            raise pytest.UsageError(printable(str(error))) from None
        config.stash[_PROBLEM] = str(error)
        return
    register = config.pluginmanager.register
    for module in (fixtures, matrix, ordering, runtest):
        register(module)
    if settings.budget.seconds is not None:
        register(WithinBudget(settings.budget))
    # xdist ends a worker whose controller is gone with SIGINT, which a background job ignores.
    if threading.current_thread() is threading.main_thread():
        signals = Signals(config, [signal.SIGINT] if worker else [signal.SIGINT, signal.SIGTERM])
        register(signals)
        config.add_cleanup(signals.restore)
    if not worker:
        progress = Progress(settings.budget)
        register(progress)
        register(Recorder(settings, progress, selection(config)), runtest.RECORDER)
        if config.getoption("tx", None):
            register(Hosts(config))


@pytest.hookimpl(wrapper=True)
def pytest_collection(session: pytest.Session) -> Generator[None, object, object]:
    # xdist passes a worker's usage error on only once the session has begun.
    if problem := session.config.stash.get(_PROBLEM, None):
        raise pytest.UsageError(f"on the worker's host, {platform.node()}: {problem}")
    if not session.config.stash[SETTINGS].is_suite:
        return (yield)
    try:
        # Or Hypothesis would now read constants from every module, which the suite never draws.
        with steady_draws():
            return (yield)
    finally:
        gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """In another repo, add the tests for `--case` and for the failures to replay."""
    report = yield
    settings = collector.config.stash[SETTINGS]
    wanted = not settings.is_suite and (settings.cases or settings.replays)
    if wanted and isinstance(collector, pytest.Session):
        path = Path(__file__).with_name("added_tests.py")
        report.result.append(pytest.Module.from_parent(collector, path=path, nodeid="kconform"))
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    """Send the controller what this xdist worker has collected."""
    if SETTINGS in session.config.stash and hasattr(session.config, "workeroutput"):
        session.config.workeroutput["kconform"] = asdict(collected_in(session))


def pytest_report_header(config: pytest.Config) -> list[str]:
    settings = config.stash[SETTINGS]
    versions = ", ".join(f"{name} {version}" for name, version in settings.stack.labels.items())
    lines = [f"kconform: {settings.title}", printable(f"stack: {versions}")]
    for flag in config.stash.get(_TAKEN, []):
        lines.append(f"kconform: {flag} is taken in this repo, so use {options.long_name(flag)}")
    return lines


def pytest_sessionstart(session: pytest.Session) -> None:
    """Print a nightly run's seed if pytest shows no header, since the summary may never come."""
    config = session.config
    terminal = config.pluginmanager.getplugin("terminalreporter")
    if not isinstance(terminal, pytest.TerminalReporter) or hasattr(config, "workerinput"):
        return
    settings = config.stash[SETTINGS]
    if settings.profile.nightly and (terminal.no_header or not terminal.showheader):
        terminal.write_line(f"kconform: {settings.title}")
        terminal.flush()
