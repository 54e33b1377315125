"""python -m scripts.soak [--minutes 60] [-n N] [PYTEST ARGS]"""

from __future__ import annotations

import argparse
import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import psutil
import pytest

from kconform.core.errors import InputError
from kconform.core.options import count
from kconform.core.paths import ROOT
from kconform.plugin.budget import minutes
from kconform.report.reading import RunReport, read_report
from scripts.soak import journal
from scripts.soak.verdicts import Evidence, verdicts
from scripts.soak.watch import Tree, Usage

#: How long a run may go on after its budget, and how long its processes may outlast it.
_OVERTIME_SECONDS, _LINGER_SECONDS = 180.0, 10.0
_SAMPLES, _TICK_SECONDS = 600, 0.5


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m scripts.soak",
        description="A nightly run whose workers are killed at random. Other arguments go to "
        "pytest. Exits 1 if kconform does not stay steady.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--minutes", type=minutes, default=60.0, help="the run's budget (default: 60)")
    add("-n", type=count, metavar="N", help="xdist's processes (default: no xdist)")
    add("--kills", type=count, default=2, metavar="N", help="a minute, on average (default: 2)")
    add(
        "--report-dir",
        type=Path,
        metavar="DIR",
        help="keep the run's report here (default: it is removed)",
    )
    return parser


def soak(options: argparse.Namespace, arguments: Sequence[str], scratch: Path) -> Evidence:
    temporary, notes = scratch / "tmp", scratch / "journal"
    report_dir = (options.report_dir or scratch / "report").absolute()
    temporary.mkdir()
    notes.mkdir()
    command = [
        *(sys.executable, "-m", "pytest", "-p", journal.__name__, "-p", "no:cacheprovider", "-q"),
        *("--profile=nightly", f"--budget={options.minutes}", f"--report-dir={report_dir}"),
        # xdist makes this folder, and pytest keeps it on purpose.
        f"--basetemp={scratch / 'pytest'}",
        *([f"-n{options.n}"] if options.n else []),
        *arguments,
    ]
    environment = os.environ | {"TMPDIR": str(temporary), journal.FOLDER_VARIABLE: str(notes)}
    with subprocess.Popen(command, cwd=ROOT, env=environment) as run:
        tree = Tree(run.pid)
        try:
            kills, samples = _harass(run, tree, options, notes, temporary)
        finally:
            left = _wind_up(run, tree)
    started = journal.started_checks(notes)
    if run.returncode == pytest.ExitCode.USAGE_ERROR and not started:
        raise InputError("pytest did not take its arguments")
    report = read_report(report_dir) if started else RunReport({}, [], {})
    files = sorted(path.name for path in temporary.iterdir())
    return Evidence(
        run.returncode, report.run, started, report.results, kills, samples, left, files
    )


def _harass(
    run: subprocess.Popen[bytes],
    tree: Tree,
    options: argparse.Namespace,
    notes: Path,
    temporary: Path,
) -> tuple[int, list[Usage]]:
    seconds, chance = options.minutes * 60, random.Random()

    def pause() -> float:
        return chance.uniform(0, 2 * 60 / options.kills)

    end = time.monotonic() + seconds
    next_kill, next_sample = time.monotonic() + pause(), 0.0
    kills, samples = 0, []
    while run.poll() is None and (now := time.monotonic()) < end + _OVERTIME_SECONDS:
        time.sleep(_TICK_SECONDS)
        tree.alive()
        if next_kill <= now < end and tree.kill_a_worker(chance):
            kills, next_kill = kills + 1, now + pause()
        # Before the first check has ended, the toolchains are not yet in memory.
        if next_sample <= now < end and journal.any_ended(notes):
            samples.append(tree.sample(journal.pids(notes), temporary))
            next_sample = now + seconds / _SAMPLES
    return kills, samples


def _wind_up(run: subprocess.Popen[bytes], tree: Tree) -> list[str]:
    """Ends whatever is left of the run, and says what that was."""
    if run.poll() is None:
        run.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            run.wait(3 * _LINGER_SECONDS)
    until = time.monotonic() + _LINGER_SECONDS
    while tree.alive() and time.monotonic() < until:
        time.sleep(_TICK_SECONDS)
    left = []
    for process in tree.alive():
        with contextlib.suppress(psutil.NoSuchProcess):
            left.append(f"{process.name()} {process.pid}")
            process.kill()
    return left


def main() -> int:
    options, arguments = _parser().parse_known_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="soak-") as scratch:
            found = verdicts(soak(options, arguments, Path(scratch)))
    except InputError as error:
        print(f"soak: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    print()
    for holds, claim, figures in found:
        print(f"{'ok    ' if holds else 'FAILED'}  {claim}: {figures}")
    return int(not all(verdict.holds for verdict in found))


if __name__ == "__main__":
    sys.exit(main())
