"""One worker process: start it, exchange JSON lines with it, kill it."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kconform.layout import PACKAGE

LOG_LIMIT = 20_000

# Loads this package by its path. Putting its parent on sys.path instead would mix the
# controller's site-packages into the environment that --python names.
_BOOTSTRAP = """
import importlib.util, sys
sys.path[:] = [entry for entry in sys.path if entry]
spec = importlib.util.spec_from_file_location("kconform", sys.argv.pop(1))
sys.modules["kconform"] = package = importlib.util.module_from_spec(spec)
spec.loader.exec_module(package)
from kconform.worker.server import serve
serve()
"""


class WorkerProcess:
    def __init__(self, python: str, environment: Mapping[str, str]) -> None:
        self.requests = 0
        # The worker's temporary files go here too, so that a kill leaves nothing behind.
        self._folder = Path(tempfile.mkdtemp(prefix="kconform-"))
        self._log = (self._folder / "log").open("a+b", buffering=0)
        self._process = subprocess.Popen(
            [python, "-u", "-c", _BOOTSTRAP, str(PACKAGE / "__init__.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, **environment, "TMPDIR": str(self._folder)},
            start_new_session=True,
        )
        self._messages: queue.Queue[dict[str, Any] | None] = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                # Anything else is from the interpreter's start-up, or was cut short by a crash.
                with contextlib.suppress(ValueError):
                    if line.startswith(b'{"event"'):
                        self._messages.put(json.loads(line))
        self._messages.put(None)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, request: Mapping[str, Any]) -> None:
        assert self._process.stdin is not None
        if self.requests:
            self._log.truncate(0)
        self.requests += 1
        # If the worker is gone, receive() says so.
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()

    def receive(self, timeout: float) -> dict[str, Any]:
        """The next message. Raises TimeoutError, or EOFError if the worker has died."""
        try:
            message = self._messages.get(timeout=min(max(timeout, 0), threading.TIMEOUT_MAX))
        except queue.Empty:
            raise TimeoutError from None
        if message is None:
            raise EOFError
        return message

    def log(self) -> str:
        """The end of what the worker has printed since the last request."""
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - LOG_LIMIT))
        return self._log.read().decode(errors="replace")

    def cause_of_death(self) -> str:
        try:
            code = self._process.wait(timeout=10)
        except subprocess.TimeoutExpired:
            return "closed its pipe"
        if code < 0:
            return f"was killed by {signal.Signals(-code).name}"
        return f"exited with status {code}"

    def kill(self) -> None:
        """End the worker and its children. A runaway native loop ignores anything gentler."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()
        self._log.close()
        shutil.rmtree(self._folder, ignore_errors=True)
