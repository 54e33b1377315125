"""`kconform bisect`: the release that brought a finding's fault in, or that mended it."""

from __future__ import annotations

import argparse
import os
import sys

from kconform.bisection.bisector import Bisector, NoBoundary
from kconform.bisection.environment import Environment
from kconform.bisection.finding import find
from kconform.core.errors import InputError
from kconform.core.text import printable
from kconform.processes.supervisor import scratch_folder


def run(options: argparse.Namespace) -> int:
    finding = find(options.finding, options.report_dir)
    good = finding.good_versions(options.good)
    if options.good and not good:
        raise InputError("--good has the same releases as the finding's report")
    python = options.python or ".".join(
        finding.stack.run["versions"].get("python", "3").split(".")[:2]
    )
    # The scripts must see nothing but the environment's own packages.
    os.environ.pop("PYTHONPATH", None)
    with scratch_folder() as folder:
        bisector = Bisector(finding, Environment(folder / "venv", python), options.timeout, _tell)
        try:
            sentence = bisector.bisect(good)
        except NoBoundary as why:
            print(printable(f"no release was found: {why}"))
            return 1
    print(printable(sentence))
    finding.record(sentence)
    print(printable(f"added to {finding.folder / 'issue.md'}"))
    return 0


def _tell(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)
