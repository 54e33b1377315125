"""Starts workers. On Linux they are forked from a fork server that has done their imports."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import sys
import threading
from collections.abc import Mapping, Sequence

from kconform.core import disk
from kconform.processes.supervisor import Supervisor, from_outside
from kconform.processes.worker_process import IMPORT_TIMEOUT, WorkerProcess, command_for

#: If this variable is 0, every worker starts as a new interpreter and is not forked.
FORK_VARIABLE = "KCONFORM_FORK"


class Launcher:
    """Starts the workers of one interpreter and environment."""

    def __init__(
        self, python: str, environment: Mapping[str, str], fork: bool, wrapper: Sequence[str] = ()
    ) -> None:
        self._python = python
        self._environment = {**os.environ, **environment}
        self._wrapper = wrapper
        self._fork = fork and sys.platform == "linux" and os.environ.get(FORK_VARIABLE) != "0"
        self._server: _ForkServer | None = None
        self._wanted: dict[str, None] = {}
        #: Lanes share a launcher.
        self._lock = threading.RLock()
        #: The modules that a fork server must not import, each with the reason.
        self.unsafe: dict[str, str] = {}

    def expect(self, modules: Sequence[str]) -> None:
        """Add modules for the fork server to import. The first must be one that all need."""
        with self._lock:
            self._wanted |= dict.fromkeys(modules)

    def start(self) -> WorkerProcess:
        with self._lock:
            server = self._prepared()
            fork = server.fork if server else None
            return WorkerProcess(self._python, self._environment, self._wrapper, fork)

    def close(self) -> None:
        with self._lock:
            if self._server:
                self._server.end()
                self._server = None

    def _prepared(self) -> _ForkServer | None:
        """Return a fork server that has imported the expected modules.

        Return None if forking is switched off or unsafe, or if the server was killed from outside.
        """
        if self._server and not self._server.alive:
            self.close()
        while self._fork and self._wanted and next(iter(self._wanted)) not in self.unsafe:
            server = self._server = self._server or _ForkServer(self._python, self._environment)
            missing = [m for m in self._wanted if m not in (*self.unsafe, *server.modules)]
            if not missing:
                return server
            try:
                problem = server.load(missing[0])
            except BaseException as error:
                self.close()
                if isinstance(error, _Killed):
                    return None
                raise
            if problem:
                # An import cannot be undone, so the next fork server does without it.
                self.unsafe[missing[0]] = problem
                self.close()
        return None


class _Killed(Exception):
    """The fork server was killed from outside, so the module it was importing is not to blame."""


class _ForkServer:
    def __init__(self, python: str, environment: Mapping[str, str]) -> None:
        self.modules: list[str] = []
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._requests.settimeout(IMPORT_TIMEOUT)
        with theirs, disk.nameless_file() as log:
            streams = theirs.fileno(), log.fileno(), log.fileno()
            # Its workers have supervisors of their own, and go on if it dies.
            command = command_for(python, "processes.fork_server")
            self._supervisor = Supervisor(command, streams, environment, adopt=False)

    @property
    def alive(self) -> bool:
        return self._supervisor.wait(0) is None

    def load(self, module: str) -> str | None:
        """Import a module. Return why forking is unsafe after that, or None if it is safe."""
        with contextlib.suppress(OSError):
            self._requests.send(module.encode(), socket.MSG_NOSIGNAL)
            if reply := self._requests.recv(4096):
                self.modules.append(module)
                problem: str | None = json.loads(reply)
                return problem
        if from_outside(self._supervisor.wait(10)):
            raise _Killed
        return "importing it crashes or hangs"

    def fork(self, control: socket.socket) -> None:
        # If the fork server has just died, the socket closes, and the worker counts as killed.
        with contextlib.suppress(OSError):
            socket.send_fds(self._requests, [b"fork"], [control.fileno()])

    def end(self) -> None:
        self._requests.close()
        # Let it reap its supervisors first, or their workers' CPU time would be counted nowhere.
        self._supervisor.wait(1)
        self._supervisor.end()
