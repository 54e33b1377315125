"""`-n auto` starts no more processes than fit."""

import os

import pytest

from kconform.processes.capacity import capacity

GIB = 2**30


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("", {}, 16),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/jobs/one", {"jobs/memory.max": 9 * GIB, "jobs/one/memory.max": "max"}, 4),
        ("0::/", {"memory.max": GIB}, 1),
        ("3:cpu:/box", {"cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 100000}, 2),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 16),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 6 * GIB}, 3),
    ],
)
def test_the_tightest_limit_counts(tmp_path, monkeypatch, membership, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(16), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 64, "SC_PAGE_SIZE": GIB}.get)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(text))
    assert capacity(tmp_path) == expected


def test_memory_that_other_programs_hold_is_not_at_hand(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(16), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 64, "SC_PAGE_SIZE": GIB}.get)
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/meminfo").write_text("MemFree: 1000 kB\nMemAvailable:    7000000 kB\n")
    assert capacity(tmp_path) == 3


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_a_run_keeps_to_its_affinity(fresh_suite):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        run = fresh_suite("-n", "auto", "suites/test_replays.py")
    finally:
        os.sched_setaffinity(0, allowed)
    assert "created: 1/1 worker" in run.output
