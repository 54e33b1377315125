"""The command line of a bundle's `verify.py`."""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from kconform.bundle.contents import FileToJudge, files_to_judge
from kconform.bundle.report import VerifyReport
from kconform.bundle.runner import DeviceRunner
from kconform.bundle.terminal import show_result, show_summary
from kconform.core.bundle import read_manifest
from kconform.core.errors import InputError, InternalError
from kconform.core.options import seconds
from kconform.core.result import Status
from kconform.core.route import Conditions
from kconform.core.text import printable_lines
from kconform.processes.probe import stack_of
from kconform.toolchains import TOOLCHAINS

_DEVICES = list(
    dict.fromkeys(d.name for each in TOOLCHAINS.values() if each.portable for d in each.devices)
)
_REPORT_DIR = Path("reports", "verify")


def run(bundle: Path, arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The bundle may lie on a share, and must stay as it was sent.
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    try:
        return _verified(bundle, options)
    except (InputError, InternalError) as error:
        print(f"verify.py: {printable_lines(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="verify.py",
        description="Judge this bundle's files on every device of this machine.",
        epilog="Exits 0 if all that ran conforms, 1 on a finding, and 2 if nothing was judged.",
    )
    add = parser.add_argument
    add("file", nargs="?", type=Path, metavar="FILE", help="judge this file in their place")
    add("--report-dir", type=Path, default=_REPORT_DIR, metavar="DIR", help="default: %(default)s")
    add(
        "--device",
        action="append",
        default=[],
        choices=_DEVICES,
        metavar="DEVICE",
        help=f"repeatable; default: all that are here. One of {', '.join(_DEVICES)}",
    )
    add("--software-gpu", action="store_true", help="run GPU shaders on a software Vulkan driver")
    add(
        "--timeout",
        type=seconds,
        default=Conditions.timeout,
        metavar="SECONDS",
        help="for loading a file, and for each call (default: %(default)g)",
    )
    return parser


def _verified(bundle: Path, options: argparse.Namespace) -> int:
    """Judge the bundle's files on the devices, write the report, and return the exit code."""
    manifest = read_manifest(bundle)
    files = files_to_judge(bundle, manifest, options.file)
    stack = stack_of(None, options.software_gpu)
    if "numpy" not in stack.versions:
        raise InputError(f"{stack.python} has no NumPy; install it there")
    report = VerifyReport(options.report_dir, manifest, stack)
    with contextlib.closing(DeviceRunner(bundle, stack, options.timeout)) as runner:
        absent = _absences(files, runner, options.device)
        present = [place for place, why in absent.items() if not why]
        # Go device by device, so that one process holds each device and opens all its files.
        places = [
            (each, device)
            for toolchain, device in present
            for each in files
            if each.file.toolchain == toolchain and device in each.file.devices
        ]
        for number, (each, device) in enumerate(places, 1):
            line = runner.judged(each, device)
            report.add(line)
            show_result(line, manifest.command == "run", f"{number}/{len(places)}")
    show_summary(report.lines, absent)
    if report.lines:
        report.finish()
        print(f"report: {options.report_dir}")
    statuses = {line["status"] for line in report.lines}
    if not statuses & {Status.PASS.value, Status.FAIL.value}:
        raise InputError("nothing could be judged")
    return int(Status.FAIL.value in statuses)


def _absences(
    files: list[FileToJudge], runner: DeviceRunner, named: Sequence[str]
) -> dict[tuple[str, str], str | None]:
    """Return for each toolchain and device why it is absent, or None if it is here."""
    places = dict.fromkeys((s.file.toolchain, d) for s in files for d in s.file.devices)
    absent = {
        each: runner.absence(*each) for each in sorted(places) if each[1] in named or not named
    }
    for name in named:
        reasons = {toolchain: why for (toolchain, device), why in absent.items() if device == name}
        if not reasons:
            raise InputError(f"none of the files can run on the device {name}")
        if all(reasons.values()):
            told = "; ".join(f"{toolchain}: {why}" for toolchain, why in reasons.items())
            raise InputError(f"the device {name} is absent ({told})")
    return absent
