"""Works out how many checks at a time this machine, or its container, has cores and memory for."""

from __future__ import annotations

import contextlib
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

#: The bytes that one pytest process or one lane needs, with its workers and small models.
MEMORY_EACH = 2 * 10**9
#: The files of a control group that hold a CPU quota and its period, in versions 2 and 1.
_QUOTAS = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))
_MEMORY = ("memory.max", "memory.limit_in_bytes")


def capacity(root: Path = Path("/"), each: int = MEMORY_EACH) -> int:
    """Return how many processes of `each` bytes can run at once. It is at least 1."""
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [own or 1, memory // each]
    with contextlib.suppress(OSError):
        # Memory that other programs hold is not available.
        free = re.findall(r"MemAvailable: *(\d+) kB", (root / "proc/meminfo").read_text())
        limits += (1024 * int(size) // each for size in free)
    for group in _groups(root):
        # A limit that is not set reads "max" or -1.
        for names in _QUOTAS:
            with contextlib.suppress(OSError, ValueError):
                quota, period = (
                    int(n) for name in names for n in (group / name).read_text().split()
                )
                if quota > 0:
                    limits.append(math.ceil(quota / period))
        for name in _MEMORY:
            with contextlib.suppress(OSError, ValueError):
                limits.append(int((group / name).read_text()) // each)
    return max(1, min(limits))


def _groups(root: Path) -> Iterator[Path]:
    """Yield the folders of this process's control groups, and of all their ancestors."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            inner = Path(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / p for p in (inner, *inner.parents))
