"""Keeps workers running from one `check` to the next, as `assert_conforms` does."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar

from kconform.core.stack import Stack
from kconform.processes.probe import probe
from kconform.processes.worker_process import WorkerProcess
from kconform.processes.workers import SHARED_WORKERS, Workers

#: pytest changes this for each test, and no worker reads it.
_OF_THE_TEST = "PYTEST_CURRENT_TEST"
_FORGET_SECONDS = 30


class WarmWorkers:
    def __init__(self) -> None:
        self._workers: Workers | None = None
        #: The interpreter, GPU setting and environment that the workers were started with.
        self._started_with: object = None

    @contextlib.contextmanager
    def lent(self, python: str | None, software_gpu: bool) -> Iterator[Stack]:
        """Make new pools use these workers within the block, and yield their stack.

        Afterwards the workers forget the models that they have seen. One that cannot is killed.
        """
        environment = {name: value for name, value in os.environ.items() if name != _OF_THE_TEST}
        if self._workers is None or self._started_with != (python, software_gpu, environment):
            self.close()
            self._workers = Workers(probe(python, software_gpu))
            self._workers.keeps_spares = True
            self._started_with = python, software_gpu, environment
        token = SHARED_WORKERS.set(self._workers)
        try:
            yield self._workers.stack
        finally:
            SHARED_WORKERS.reset(token)
            for workers in (self._workers, *self._workers.spare):
                workers.retire_grown()
                for kind in [kind for kind, each in workers.idle.items() if not _forgets(each)]:
                    workers.idle.pop(kind).kill()

    def close(self) -> None:
        if self._workers:
            self._workers.close()
            self._workers = None


def _forgets(worker: WorkerProcess) -> bool:
    """Tell a worker to forget its models, and return whether it is then as good as new."""
    worker.send({"task": "kconform.worker.forgetting:forget", "arguments": {}})
    with contextlib.suppress(TimeoutError, EOFError):
        message = worker.receive(_FORGET_SECONDS)
        while message["event"] == "started":
            message = worker.receive(_FORGET_SECONDS)
        return message.get("value") is True
    return False


#: While this is set, `check` and `export` take their workers from it.
WARM_WORKERS: ContextVar[WarmWorkers | None] = ContextVar("WARM_WORKERS", default=None)
