"""Runs a process under a supervisor, so that neither it nor its files outlive the controller."""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from kconform.core import disk
from kconform.core.errors import InternalError
from kconform.processes import supervisor_main

#: Seconds for a supervisor to answer. It does next to nothing, but the machine may be swapping.
_REPLY_SECONDS = 60.0
#: How many times to try a task whose process keeps being killed from outside.
TRIES = 3


class Supervisor:
    """A process under a supervisor, from its start until `end`."""

    def __init__(
        self,
        command: Sequence[str] = (),
        streams: Sequence[int] = (),
        environment: Mapping[str, str] | None = None,
        *,
        cwd: Path | None = None,
        adopt: bool = True,
        wrapper: Sequence[str] = (),
        fork: Callable[[socket.socket], None] | None = None,
        folder: Path | None = None,
    ) -> None:
        """Start a supervisor, which makes a temporary folder and runs `command` with `streams`.

        Without `streams`, no child is started and the supervisor only keeps the folder. With
        `adopt`, descendants that leave the process group are ended too. `wrapper` is a command that
        runs the supervisor in namespaces of its own. With `fork`, a fork server starts it. With
        `folder`, it takes over one that exists, in place of making its own.
        """
        self.folder = folder or disk.temporary_root() / f"kconform-{secrets.token_hex(6)}"
        self._messages: dict[str, Any] = {}
        self._unread = b""
        self._wrapped = bool(wrapper)
        self._process: subprocess.Popen[bytes] | None = None
        self._control, theirs = socket.socketpair()
        request = {"command": command, "folder": str(self.folder), "adopt": adopt}
        request |= {"cwd": str(cwd or current_folder()), "exists": folder is not None}
        with theirs:
            if fork:
                fork(theirs)
            else:
                self._process = subprocess.Popen(
                    [*wrapper, sys.executable, "-I", "-S", supervisor_main.__file__],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=streams[2] if streams else subprocess.DEVNULL,
                    env=environment,
                    start_new_session=True,
                )
        try:
            with contextlib.suppress(ConnectionError):
                send = json.dumps(request).encode() + b"\n"
                sent = socket.send_fds(self._control, [send[:1]], streams) if streams else 0
                self._control.sendall(send[sent:])
            self._wait_for("pid", _REPLY_SECONDS)
            if failure := self._messages.get("failed"):
                disk.require_room(failure)
                raise InternalError(f"cannot start a process: {failure}")
        except BaseException:
            self.end()
            raise

    def wait(self, timeout: float) -> int | None:
        """Return the exit status, negative for a signal, or None if the process still runs."""
        if not self._wait_for("status", timeout):
            return None
        # A supervisor that ends without sending a status was killed, and took the process with it.
        return int(self._messages.get("status", -signal.SIGKILL))

    def end(self) -> None:
        """Kill the process and its descendants, and remove the folder."""
        with self._control:
            with contextlib.suppress(OSError):
                self._control.shutdown(socket.SHUT_WR)
            self._wait_for("", _REPLY_SECONDS)
        # Clean up in case the supervisor was killed. A pid from another namespace is useless here.
        if self._messages.get("pid") and "status" not in self._messages and not self._wrapped:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._messages["pid"], signal.SIGKILL)
        if self._process:
            self._process.kill()
            self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _wait_for(self, key: str, timeout: float) -> bool:
        """Wait for a message with this key or the supervisor's end. Return False on a timeout."""
        deadline = time.monotonic() + timeout
        poll = select.poll()
        poll.register(self._control, select.POLLIN)
        while key not in self._messages:
            seconds_left = max(deadline - time.monotonic(), 0)
            if not poll.poll(1000 * min(seconds_left, _REPLY_SECONDS)):
                if time.monotonic() >= deadline:
                    return False
                continue
            try:
                text = self._control.recv(4096)
            except ConnectionError:
                text = b""
            if not text:
                break
            *lines, self._unread = (self._unread + text).split(b"\n")
            for line in lines:
                self._messages |= json.loads(line)
        return True


def from_outside(status: int | None) -> bool:
    """Return whether an exit status says that another process, or lack of memory, ended it."""
    return status is not None and -status in supervisor_main.OUTSIDE


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a temporary folder that is removed even if this process is killed."""
    supervisor = Supervisor()
    try:
        # In case the supervisor was killed before it got that far.
        supervisor.folder.mkdir(0o700, exist_ok=True)
        yield supervisor.folder
    except OSError as error:
        disk.require_room(str(error))
        raise
    finally:
        supervisor.end()


@contextlib.contextmanager
def hidden_folder(parent: Path) -> Iterator[Path]:
    """Yield a private folder in `parent`, which is removed even if this process is killed."""
    supervisor = Supervisor(folder=Path(tempfile.mkdtemp(prefix=".kconform-", dir=parent)))
    try:
        yield supervisor.folder
    finally:
        supervisor.end()


def current_folder() -> Path:
    """Return the working directory, or the root if that has been deleted."""
    try:
        return Path.cwd()
    except FileNotFoundError:
        return Path(os.sep)
