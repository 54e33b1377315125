"""What a command costs, with every process that it starts."""

from __future__ import annotations

import contextlib
import ctypes
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import psutil

from kconform.core.paths import ROOT

_PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    #: The most that the processes held together, in bytes. Shared pages count once.
    memory: int
    output: str
    #: When the watched-for thing was first true.
    first: float | None = None
    checks: int = 0

    def __sub__(self, start_up: Cost) -> Cost:
        return replace(
            self,
            cpu=self.cpu - start_up.cpu,
            wall=self.wall - start_up.wall,
            checks=self.checks - start_up.checks,
        )


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _memory() -> int:
    total = 0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def measure(
    command: Sequence[str],
    environment: Mapping[str, str] | None = None,
    watch: Callable[[], bool] | None = None,
    memory: bool = False,
    may_refuse: bool = False,
) -> Cost:
    # A process that outlives its parent becomes our child, so that its time is counted too.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    before, start, most, first = _children_cpu(), time.monotonic(), 0, None
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        env = {**os.environ, **(environment or {})}
        process = subprocess.Popen(command, cwd=ROOT, env=env, stdout=log, stderr=log)
        while True:
            try:
                process.wait(0.25 if watch or memory else None)
                break
            except subprocess.TimeoutExpired:
                most = max(most, _memory()) if memory else 0
                if first is None and watch and watch():
                    first = time.monotonic() - start
        wall = time.monotonic() - start
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
        log.seek(0)
        output = log.read()
    # These exit 1 on a finding, which is work done like any other.
    codes = (0, 1) if {"pytest", "check"} & set(command) else (0,)
    if process.returncode not in ((0, 1, 2) if may_refuse else codes):
        sys.exit(f"{' '.join(command[:6])} exited with {process.returncode}:\n{output[-3000:]}")
    return Cost(_children_cpu() - before, wall, most, output, first)
