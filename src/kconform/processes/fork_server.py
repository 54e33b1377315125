"""A process that imports the toolchains once, and forks workers that start with them loaded."""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import signal
import socket
import sys
import tempfile
from pathlib import Path

from kconform.processes import supervisor_main
from kconform.worker import server


def serve() -> None:
    """Serve the controller's requests until it closes the socket.

    A request either names a module to import, or carries the socket for a new worker's supervisor.
    """
    requests = socket.socket(fileno=os.dup(0))
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    while True:
        text, controls, _, _ = socket.recv_fds(requests, 1 << 16, 1)
        if not text:
            _reap(0)
            os._exit(0)
        if not controls:
            requests.send(json.dumps(_load(text.decode())).encode())
        elif not os.fork():
            requests.close()
            os.setsid()
            supervisor_main.supervise(socket.socket(fileno=controls[0]))
            tempfile.tempdir = None
            server.serve()
        else:
            os.close(controls[0])
            _reap(os.WNOHANG)


def _reap(options: int) -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, options)[0]:
            pass


def _load(module: str) -> str | None:
    """Import a module. Return why forking is unsafe after that, or None if it is safe."""
    try:
        importlib.import_module(module)
    except Exception as error:
        return f"importing it raises {error!r:.200}"
    # A garbage collection in a worker would otherwise copy every page that it shares.
    gc.freeze()
    # A trial fork makes OpenBLAS stop its threads. Any thread that is left could hold a lock.
    if not (child := os.fork()):
        os._exit(0)
    os.waitpid(child, 0)
    if len(list(Path("/proc/self/task").iterdir())) > 1:
        return "it starts threads"
    if _started_tensorflow():
        return "it starts TensorFlow's runtime"
    for link in Path("/proc/self/fd").iterdir():
        if os.path.realpath(link).startswith(("/dev/nvidia", "/dev/dri", "/dev/kfd", "/dev/dxg")):
            return "it opens a GPU"
    return None


def _started_tensorflow() -> bool:
    eager = sys.modules.get("tensorflow.python.eager.context")
    context = eager and eager.context_safe()
    return bool(context and (context._initialized or context._physical_devices is not None))
