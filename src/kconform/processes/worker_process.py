"""One worker process: start it, exchange JSON lines with it, kill it."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import re
import signal
import socket
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kconform.core import disk
from kconform.core.paths import PACKAGE
from kconform.core.text import printable_lines
from kconform.processes.supervisor import Supervisor, from_outside

LOG_LIMIT = 20_000
#: Seconds for importing the toolchains, which the check's own timeout does not count.
IMPORT_TIMEOUT = 600.0

# Loads this package by its path. Putting its parent on sys.path instead would mix the
# controller's site-packages into the environment that --python names. Importing and tracing make
# objects by the thousand, and few of them become garbage, so the collector runs seldom.
_BOOTSTRAP = """
import gc, importlib.util, sys
gc.set_threshold(200_000)
sys.path[:] = [entry for entry in sys.path if entry]
spec = importlib.util.spec_from_file_location("kconform", sys.argv.pop(1))
sys.modules["kconform"] = package = importlib.util.module_from_spec(spec)
spec.loader.exec_module(package)
from kconform.{module} import serve
serve()
"""


def command_for(python: str, module: str) -> list[str]:
    """Return the command line that runs `serve` from a module of kconform."""
    return [python, "-u", "-c", _BOOTSTRAP.format(module=module), str(PACKAGE / "__init__.py")]


class WorkerProcess:
    def __init__(
        self,
        python: str,
        environment: Mapping[str, str],
        wrapper: Sequence[str] = (),
        fork: Callable[[socket.socket], None] | None = None,
    ) -> None:
        self.requests = 0
        #: The bytes by which its peak memory has risen since its first answer.
        self.growth = 0
        self._first_peak = 0
        self._log = disk.nameless_file()
        their_input, requests = os.pipe()
        replies, their_output = os.pipe()
        self._requests, self._replies = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")
        self._messages: queue.Queue[dict[str, Any] | type[BaseException]] = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()
        streams = their_input, their_output, self._log.fileno()
        try:
            command = command_for(python, "worker.server")
            self._supervisor = Supervisor(command, streams, environment, wrapper=wrapper, fork=fork)
        except BaseException:
            self._close()
            raise
        finally:
            os.close(their_input)
            os.close(their_output)

    def _read(self) -> None:
        with self._replies as lines:
            for line in lines:
                # Anything else is from the interpreter's start-up, or was cut short by a crash.
                with contextlib.suppress(ValueError):
                    if line.startswith(b'{"event"'):
                        self._messages.put(json.loads(line))
        self._messages.put(EOFError)

    def interrupt(self) -> None:
        """Raise KeyboardInterrupt in the thread that waits for this worker's next message."""
        self._messages.put(KeyboardInterrupt)

    @property
    def alive(self) -> bool:
        return self._supervisor.wait(0) is None

    def send(self, request: Mapping[str, Any]) -> None:
        if self.requests:
            self._log.truncate(0)
        self.requests += 1
        self.tell(request)

    def tell(self, message: Mapping[str, Any]) -> None:
        """Send a request, or the answer to a question that the worker has asked."""
        # If the worker is gone, receive() says so.
        with contextlib.suppress(BrokenPipeError):
            self._requests.write(json.dumps(message).encode() + b"\n")
            self._requests.flush()

    def receive(self, timeout: float) -> dict[str, Any]:
        """Return the next message. Raise TimeoutError, or EOFError if the worker has died."""
        try:
            message = self._messages.get(timeout=min(max(timeout, 0), threading.TIMEOUT_MAX))
        except queue.Empty:
            raise TimeoutError from None
        if isinstance(message, type):
            raise message
        if peak := message.get("memory"):
            self._first_peak = self._first_peak or peak
            self.growth = peak - self._first_peak
        return message

    def log(self) -> str:
        """Return the end of what the worker has printed since the last request."""
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - LOG_LIMIT))
        return printable_lines(
            re.sub(r"\x1b\[[0-9;]*m", "", self._log.read().decode(errors="replace"))
        )

    @property
    def killed(self) -> bool:
        """Whether the worker, which must have died already, was killed from outside."""
        return from_outside(self._supervisor.wait(10))

    def cause_of_death(self) -> str:
        code = self._supervisor.wait(10)
        if code is None:
            return "closed its pipe"
        if code < 0:
            names = {each.value: each.name for each in signal.Signals}
            return f"was killed by {names.get(-code, f'signal {-code}')}"
        return f"exited with status {code}"

    def kill(self) -> None:
        """End the worker and its descendants, and remove their temporary files."""
        self._supervisor.end()
        self._close()

    def _close(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()
        self._log.close()
