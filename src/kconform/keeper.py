"""The parent of every process that kconform starts. Nothing that it keeps outlives the controller.

It takes one order from a socket, makes the temporary folder and starts the process. When the socket
closes, as it does however the controller ends, it kills all that is left and removes the folder.
It runs as a script, so it imports only the standard library.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import select
import shutil
import signal
import socket
import sys
from pathlib import Path
from typing import Any

#: What ends a process from outside. No fault of its own raises one of these.
OUTSIDE = frozenset({signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT})
_WATCHED = (signal.SIGCHLD, *(OUTSIDE - {signal.SIGKILL}))
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def keep(control: socket.socket) -> dict[str, Any]:
    """Carry out an order. This returns only in the kept process, and gives it the order."""
    text, streams, _, _ = socket.recv_fds(control, 1 << 16, 3)
    while not text.endswith(b"\n"):
        text += control.recv(1 << 16) or os._exit(0)
    order: dict[str, Any] = json.loads(text)
    wake, alarm = os.pipe()
    os.set_blocking(alarm, False)
    signal.set_wakeup_fd(alarm)
    for number in _WATCHED:
        signal.signal(number, lambda *_: None)
    if order["adopt"]:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    keeper, child = os.getpid(), None
    try:
        Path(order["folder"]).mkdir(0o700)
        child = os.fork() if streams else None
    except OSError as error:
        _say(control, failed=str(error))
    else:
        if child == 0:
            signal.set_wakeup_fd(-1)
            for number in _WATCHED:
                signal.signal(number, signal.SIG_DFL)
            os.close(wake)
            os.close(alarm)
            control.close()
            _settle(order, streams, keeper)
            return order
        for stream in streams:
            os.close(stream)
        _say(control, pid=child)
        if child:
            _say(control, status=_watch(child, control, wake))
            _end_orphans()
        # The controller may still want to look at the folder.
        with contextlib.suppress(OSError):
            control.recv(1)
    shutil.rmtree(order["folder"], ignore_errors=True)
    os._exit(0)


def _settle(order: dict[str, Any], streams: list[int], keeper: int) -> None:
    """Give the new process its own session, streams and temporary folder."""
    os.setsid()
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != keeper:
        os.kill(os.getpid(), signal.SIGKILL)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ["TMPDIR"] = order["folder"]
    with contextlib.suppress(OSError):
        os.chdir(order["cwd"])


def _watch(child: int, control: socket.socket, wake: int) -> int:
    """Wait for the end of the process, or bring it about. A signal gives a negative status."""
    while True:
        ready, _, _ = select.select([control.fileno(), wake], [], [])
        if wake not in ready or OUTSIDE.intersection(os.read(wake, 256)):
            # A runaway native loop ignores anything gentler.
            os.kill(child, signal.SIGKILL)
            status = os.waitpid(child, 0)[1]
            break
        ended, status = os.waitpid(-1, os.WNOHANG)
        while ended not in (0, child):
            ended, status = os.waitpid(-1, os.WNOHANG)
        if ended:
            break
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(status)


def _end_orphans() -> None:
    """Descendants that left the process group become this process's children, level by level."""
    with contextlib.suppress(OSError, KeyError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                if not (children := _children()):
                    return
                for pid in children:
                    os.kill(pid, signal.SIGKILL)
                os.wait()


def _children() -> list[int]:
    """/proc may belong to an outer namespace. It then lists an id for each level down to this."""
    own, found = _status(Path("/proc/self"))["NSpid"], []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (status := _status(process))["PPid"] == own[:1]:
                found.append(int(status["NSpid"][len(own) - 1]))
    return found


def _status(process: Path) -> dict[str, list[str]]:
    lines = (process / "status").read_text(errors="replace").splitlines()
    return {name: words.split() for name, _, words in (line.partition(":") for line in lines)}


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _say(control: socket.socket, **news: Any) -> None:
    with contextlib.suppress(OSError):
        control.sendall(json.dumps(news).encode() + b"\n")


if __name__ == "__main__":
    _command = keep(socket.socket(fileno=os.dup(0)))["command"]
    os.execv(_command[0], _command)
