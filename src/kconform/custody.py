"""The controller's side of a keeper: a process and a folder that cannot be left behind."""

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
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from kconform import keeper
from kconform.core import disk
from kconform.core.errors import InternalError

#: Seconds for a keeper to answer. It does next to nothing, but the machine may be swapping.
_PATIENCE = 60.0
#: How often something is tried that is killed from outside each time.
TRIES = 3


class Custody:
    """A process under a keeper, from its start until `end`."""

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
    ) -> None:
        """Without `streams` there is only the folder.

        With `adopt`, descendants that leave the process group are ended too. `wrapper` is a command
        that runs the keeper in namespaces of its own. `fork` has a template start it instead.
        """
        self.folder = disk.temporary_root() / f"kconform-{secrets.token_hex(6)}"
        self._news: dict[str, Any] = {}
        self._unread = b""
        self._wrapped = bool(wrapper)
        self._keeper: subprocess.Popen[bytes] | None = None
        self._control, theirs = socket.socketpair()
        order = {"command": command, "folder": str(self.folder), "adopt": adopt}
        order["cwd"] = str(cwd or _current_folder())
        with theirs:
            if fork:
                fork(theirs)
            else:
                self._keeper = subprocess.Popen(
                    [*wrapper, sys.executable, "-I", "-S", keeper.__file__],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=streams[2] if streams else subprocess.DEVNULL,
                    env=environment,
                    start_new_session=True,
                )
        try:
            with contextlib.suppress(ConnectionError):
                send = json.dumps(order).encode() + b"\n"
                sent = socket.send_fds(self._control, [send[:1]], streams) if streams else 0
                self._control.sendall(send[sent:])
            self._hear("pid", _PATIENCE)
            if failure := self._news.get("failed"):
                disk.require_room(failure)
                raise InternalError(f"cannot start a process: {failure}")
        except BaseException:
            self.end()
            raise

    def wait(self, timeout: float) -> int | None:
        """The exit status, negative for a signal. None if the process is still running."""
        if not self._hear("status", timeout):
            return None
        # A keeper that ends without a word was killed, and took the process with it.
        return int(self._news.get("status", -signal.SIGKILL))

    def end(self) -> None:
        """Kill the process and its descendants, and remove the folder."""
        with self._control:
            with contextlib.suppress(OSError):
                self._control.shutdown(socket.SHUT_WR)
            self._hear("", _PATIENCE)
        # The rest is for a keeper that was killed. An id from a namespace means nothing here.
        if self._news.get("pid") and "status" not in self._news and not self._wrapped:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._news["pid"], signal.SIGKILL)
        if self._keeper:
            self._keeper.kill()
            self._keeper.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _hear(self, topic: str, timeout: float) -> bool:
        """Wait until the keeper has spoken of the topic, or has ended. False if time runs out."""
        deadline, poll = time.monotonic() + timeout, select.poll()
        poll.register(self._control, select.POLLIN)
        while topic not in self._news:
            if not poll.poll(1000 * min(max(deadline - time.monotonic(), 0), _PATIENCE)):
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
                self._news |= json.loads(line)
        return True


def from_outside(status: int | None) -> bool:
    """Whether an exit status says that somebody else, or a lack of memory, ended the process."""
    return status is not None and -status in keeper.OUTSIDE


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder that goes even if this process is killed."""
    custody = Custody()
    try:
        # In case the keeper was killed before it got that far.
        custody.folder.mkdir(0o700, exist_ok=True)
        yield custody.folder
    except OSError as error:
        disk.require_room(str(error))
        raise
    finally:
        custody.end()


def _current_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        return Path(os.sep)
