"""Follows the processes that descend from one pytest, measures them and kills its workers."""

from __future__ import annotations

import contextlib
import os
import random
import signal
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import psutil

SIGNALS = (signal.SIGKILL, signal.SIGTERM)


@dataclass(frozen=True)
class Usage:
    """In bytes."""

    memory: int
    #: Of pytest's own processes. They are never killed, so nothing hides a leak in them.
    pytest_memory: int
    temporary: int


class Tree:
    def __init__(self, pid: int) -> None:
        self._root = psutil.Process(pid)
        # psutil knows a process by its id and its start, so a reused id is never taken for it.
        self._seen = {self._root}

    def alive(self) -> list[psutil.Process]:
        """All that were ever seen below the root and still run, even if their parent does not."""
        self._seen = set(filter(_runs, self._seen))
        for top in [each for each in self._seen if _parent(each) not in self._seen]:
            with contextlib.suppress(psutil.Error):
                self._seen.update(filter(_runs, top.children(recursive=True)))
        return sorted(self._seen, key=lambda process: process.pid)

    def workers(self) -> list[psutil.Process]:
        """A fork has its server's command line, so a worker is the last of such a chain."""
        chained = [process for process in self.alive() if _is_worker_code(process)]
        parents = set(map(_parent, chained))
        return [process for process in chained if process not in parents]

    def kill_a_worker(self, chance: random.Random) -> bool:
        if workers := self.workers():
            with contextlib.suppress(psutil.NoSuchProcess):
                chance.choice(workers).send_signal(chance.choice(SIGNALS))
                return True
        return False

    def sample(self, pytest_pids: Collection[int], temporary: Path) -> Usage:
        sizes = {process.pid: _memory(process) for process in self.alive()}
        own = sum(size for pid, size in sizes.items() if pid in pytest_pids)
        return Usage(sum(sizes.values()), own, _size(temporary))


def _runs(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _parent(process: psutil.Process) -> psutil.Process | None:
    with contextlib.suppress(psutil.Error):
        return process.parent()
    return None


def _is_worker_code(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error, OSError):
        leads = os.getsid(process.pid) == process.pid
        return leads and any("\nfrom kconform." in word for word in process.cmdline())
    return False


def _memory(process: psutil.Process) -> int:
    """Pages that forks share count once, where the system can tell."""
    with contextlib.suppress(psutil.Error):
        info = process.memory_full_info()
        return int(getattr(info, "pss", info.rss))
    return 0


def _size(folder: Path) -> int:
    total = 0
    for place, folders, files in os.walk(folder):
        for name in (*folders, *files):
            with contextlib.suppress(OSError):
                total += Path(place, name).lstat().st_size
    return total
