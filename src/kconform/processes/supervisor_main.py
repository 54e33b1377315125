"""The supervisor process: the parent of every process that kconform starts.

It reads one request from a socket, makes a temporary folder and starts the child. The socket closes
however the controller ends. The supervisor then kills all that is left and removes the folder.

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

#: Signals that end a process from outside. A crash of the process never raises one of these.
OUTSIDE = frozenset({signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT})
_WATCHED = (signal.SIGCHLD, *(OUTSIDE - {signal.SIGKILL}))
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def supervise(control: socket.socket) -> dict[str, Any]:
    """Serve one request. This returns only in the child process, and gives it the request."""
    text, streams, _, _ = socket.recv_fds(control, 1 << 16, 3)
    while not text.endswith(b"\n"):
        more = control.recv(1 << 16)
        if not more:
            os._exit(0)
        text += more
    request: dict[str, Any] = json.loads(text)
    wake, alarm = os.pipe()
    os.set_blocking(alarm, False)
    signal.set_wakeup_fd(alarm)
    for number in _WATCHED:
        signal.signal(number, lambda *_: None)
    if request["adopt"]:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    supervisor = os.getpid()
    try:
        Path(request["folder"]).mkdir(0o700, exist_ok=request["exists"])
        child = os.fork() if streams else None
    except OSError as error:
        _send(control, failed=str(error))
    else:
        if child == 0:
            signal.set_wakeup_fd(-1)
            for number in _WATCHED:
                signal.signal(number, signal.SIG_DFL)
            os.close(wake)
            os.close(alarm)
            control.close()
            _set_up_child(request, streams, supervisor)
            return request
        for stream in streams:
            os.close(stream)
        _send(control, pid=child)
        if child:
            _send(control, status=_watch(child, control, wake))
            _end_orphans()
        # The controller may still want to look at the folder.
        with contextlib.suppress(OSError):
            control.recv(1)
    shutil.rmtree(request["folder"], ignore_errors=True)
    os._exit(0)


def _set_up_child(request: dict[str, Any], streams: list[int], supervisor: int) -> None:
    """Give the new process its own session, streams and temporary folder."""
    os.setsid()
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != supervisor:
        os.kill(os.getpid(), signal.SIGKILL)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ["TMPDIR"] = request["folder"]
    with contextlib.suppress(OSError):
        os.chdir(request["cwd"])


def _watch(child: int, control: socket.socket, wake: int) -> int:
    """Wait for the child to exit, or kill it if told to stop. A signal gives a negative status."""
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
    """Kill descendants that left the process group. Each becomes our child when its parent dies."""
    with contextlib.suppress(OSError, KeyError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                if not (children := _children()):
                    return
                for pid in children:
                    os.kill(pid, signal.SIGKILL)
                os.wait()


def _children() -> list[int]:
    """Return the ids of this process's children, as they are in its own pid namespace.

    /proc may belong to an outer namespace, where they have other ids.
    """
    own = _status(Path("/proc/self"))["NSpid"]
    found = []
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


def _send(control: socket.socket, **message: Any) -> None:
    with contextlib.suppress(OSError):
        control.sendall(json.dumps(message).encode() + b"\n")


if __name__ == "__main__":
    _command = supervise(socket.socket(fileno=os.dup(0)))["command"]
    os.execv(_command[0], _command)
