"""Starts xdist's workers, which need not share a disk with the controller."""

from __future__ import annotations

import os
import shlex
from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from kconform.core import __version__
from kconform.core.paths import ROOT
from kconform.plugin.guard import require_private
from kconform.plugin.settings import SETTINGS, worker_input

# xdist refuses arguments that name the controller's files, so they are sent in PYTEST_ADDOPTS.
_PREPARE = """
import os
arguments, elsewhere = channel.receive()
os.environ["PYTEST_ADDOPTS"] = arguments
try:
    import kconform.core.paths
except ImportError:
    channel.send(None)
else:
    if elsewhere:
        os.chdir(kconform.core.paths.ROOT)
    channel.send(kconform.__version__)
"""


def _is_elsewhere(spec: Any) -> bool:
    """Return whether an xdist worker runs on another host or in another folder."""
    return bool(not spec.popen or spec.chdir or spec.via)


def _copy_nothing_to_hosts(config: pytest.Config) -> None:
    """Keep xdist from copying pytest to each host. One that has kconform has pytest already."""
    require_private("pytest-xdist", "--tx", "xdist.workermanage:NodeManager.rsync_roots")
    distributed: Any = config.pluginmanager.getplugin("dsession")
    distributed.nodemanager.roots = []


class Hosts:
    """A plugin for pytest's controller that sets up each xdist worker."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._arguments: list[str] | None = None
        settings = config.stash[SETTINGS]
        if settings.replays or settings.budget.seconds:
            config.option.loadscopereorder = False
        # A socket server that has died takes no new connection.
        if config.option.maxworkerrestart is None and any("socket=" in s for s in config.option.tx):
            config.option.maxworkerrestart = "0"

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionstart(self) -> Generator[None, None, None]:
        import execnet

        try:
            return (yield)
        except (OSError, EOFError, execnet.HostNotFound) as error:
            specs = ", ".join(dict.fromkeys(self._config.option.tx))
            raise pytest.UsageError(f"cannot start a worker of {specs}: {error}") from None

    def pytest_xdist_setupnodes(self, config: pytest.Config, specs: Sequence[Any]) -> None:
        if not any(map(_is_elsewhere, specs)):
            return
        given = config.invocation_params
        self._arguments = [*shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *given.args]
        config.invocation_params = replace(given, args=())
        if not config.option.rsyncdir:
            _copy_nothing_to_hosts(config)

    def pytest_configure_node(self, node: Any) -> None:
        if self._arguments is not None:
            self._prepare(node.gateway, self._arguments)
        node.workerinput["kconform"] = worker_input(self._config)

    def _prepare(self, gateway: Any, arguments: list[str]) -> None:
        """Send a worker the command line, and check that it has this version of kconform."""
        # Another repo's tests are in the folder that the host's `chdir` names.
        elsewhere = _is_elsewhere(gateway.spec) and self._config.stash[SETTINGS].is_suite
        if elsewhere:
            arguments = [*map(self._portable, arguments), "-c", "pyproject.toml", "--rootdir=."]
        channel = gateway.remote_exec(_PREPARE)
        channel.send((shlex.join(arguments), elsewhere))
        version = channel.receive()
        channel.waitclose()
        if version != __version__:
            installed = f"kconform {version}" if version else "no kconform"
            raise pytest.UsageError(
                f"the worker {gateway.id} has {installed}; install kconform {__version__} there"
            )

    def _portable(self, argument: str) -> str:
        """Make a test path relative to the checkout, so that another host finds it in its copy."""
        path, mark, test = argument.partition("::")
        whole = Path(self._config.invocation_params.dir, path).resolve()
        if argument in self._config.args and whole.is_relative_to(ROOT):
            return f"{whole.relative_to(ROOT)}{mark}{test}"
        return argument
