"""The worker's main loop: one JSON request in, a few JSON events out."""

from __future__ import annotations

import contextlib
import gc
import json
import os
import pkgutil
import queue
import resource
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from functools import cache
from typing import Any, TextIO

from kconform.core.errors import DiskFull, InputError
from kconform.worker.import_failure import ImportFailure

_replies: list[TextIO] = []
_requests: queue.Queue[str] = queue.Queue()
_requests_begun = 0
#: Each event wakes the controller, which costs more than many parts of the work do.
_SECONDS_BETWEEN_PROGRESS = 0.05
_last_progress = 0.0


def request_number() -> int:
    """Return a number that stays the same until the present request is answered."""
    return _requests_begun


def emit(event: str, **content: Any) -> None:
    for replies in _replies:
        replies.write(json.dumps({"event": event, **content}) + "\n")
        replies.flush()


def progress() -> None:
    """Restart the timeout. Long work calls this between its parts, so only a hang runs out."""
    global _last_progress
    if time.monotonic() - _last_progress >= _SECONDS_BETWEEN_PROGRESS:
        _last_progress = time.monotonic()
        emit("progress")


def ask_controller(**question: Any) -> Any:
    """Send a question in the middle of a request, and wait for its answer."""
    emit("question", **question)
    return json.loads(_requests.get())


def serve() -> None:
    global _requests_begun
    # Python's own SIGINT handler would raise KeyboardInterrupt in the middle of a route.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _replies.append(_take_pipes())
    # The controller's working directory, which may change while a worker lives.
    cwd = ""
    while True:
        request = json.loads(_requests.get())
        _requests_begun += 1
        sys.path += [folder for folder in request.get("folders", ()) if folder not in sys.path]
        if request.get("cwd", cwd) != cwd:
            cwd = request["cwd"]
            with contextlib.suppress(OSError):
                os.chdir(cwd)
        try:
            task = imported(request["task"])
            emit("started")
            emit("answer", value=task(**request["arguments"]), memory=_peak_memory())
        except DiskFull as error:
            emit("disk full", message=str(error))
        except ImportFailure as failure:
            emit("import failed", message="", failure=failure.to_json())
        except InputError as error:
            emit("bad input", message=str(error))
        except Exception:
            emit("bug", message=traceback.format_exc())


def _peak_memory() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


@cache
def imported(path: str) -> Callable[..., Any]:
    """Import and return the function `module:name`. Raise ImportFailure if that fails."""
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(path)
    except Exception as error:
        raise ImportFailure(path, error) from None
    # Converters collect garbage often, and each pass would walk all the imported objects.
    gc.freeze()
    return function


def _take_pipes() -> TextIO:
    """Move the protocol off the standard streams, which toolchains and cases use freely."""
    incoming, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def listen() -> None:
        for line in incoming:
            _requests.put(line)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    return replies
