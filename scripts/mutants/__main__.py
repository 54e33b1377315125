"""Plants converter regressions one at a time, and counts those that turn the suite red.

Arguments that are not listed here go to pytest. docs/mutants.md has the method.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest

from kconform.core.paths import ROOT
from kconform.plugin.settings import DEFAULT_SEED
from scripts.mutants.mutant import Mutant, catalogue
from scripts.mutants.run_folder import RunFolder
from scripts.mutants.scores import scored, shares, show
from scripts.mutants.trials import Fate
from scripts.mutants.witnesses import check_witnesses


def benchmark(mutants: list[Mutant], options: argparse.Namespace, extra: list[str]) -> int:
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(Path(scratch))
        folder.plan(mutants)
        command = [sys.executable, "-m", "pytest", "-p", f"{__package__}.plugin", "-n", "auto"]
        command += ["-q", "--no-repro", f"--profile={options.profile}", f"--seed={options.seed}"]
        command += [f"--mutants={scratch}", f"--report-dir={scratch}/report", *extra]
        status = subprocess.run(command, cwd=ROOT, check=False).returncode
        trials, checks = folder.trials(), Counter(folder.checks())
    if not checks:
        print("no check ran, so there is nothing to report", file=sys.stderr)
        return 2
    groups = scored(mutants, trials)
    run = {"profile": options.profile, "seed": options.seed, "pytest_arguments": extra}
    run |= {"pytest_status": status, "seconds": round(time.monotonic() - started)}
    run |= {"checks": checks, "trials": len(trials)}
    options.out.mkdir(parents=True, exist_ok=True)
    for group, scores in groups.items():
        # Even the name of a mutant that is kept aside would tell what to generate.
        show(group, scores, by_name=group == "open" or options.reveal)
        path = options.out / f"{options.profile}-{options.seed}-{group}.json"
        results = {"shares": shares(scores), "mutants": [score.to_json() for score in scores]}
        path.write_text(json.dumps(run | results, indent=2) + "\n")
        print(f"written to {path}")
    print(f"{checks.total()} checks and {len(trials)} trials of a mutant, in {run['seconds']} s")
    if broken := {trial.mutant for trial in trials if trial.fate is Fate.BROKEN}:
        print(f"{len(broken)} of the mutants raised; the JSON has tracebacks", file=sys.stderr)
    if status != pytest.ExitCode.OK:
        print(f"pytest ended with status {status}, so checks may be missing", file=sys.stderr)
    return int(bool(broken or status))


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m scripts.mutants", description=__doc__, allow_abbrev=False
    )
    add = parser.add_argument
    add("--profile", choices=["quick", "full"], default="quick")
    add("--seed", type=int, default=DEFAULT_SEED, metavar="N")
    add("--aside", action="store_true", help="also run the mutants that are kept aside")
    add("--reveal", action="store_true", help="print the names of those too, not only counts")
    add("--only", nargs="+", metavar="NAME", help="these mutants, or those of these routes")
    add("--witnesses", action="store_true", help="run each mutant's witness, and not the suite")
    add("--out", type=Path, default=ROOT / "reports" / "mutants", metavar="DIR", help="for JSON")
    options, extra = parser.parse_known_args()
    mutants = list(catalogue(options.aside).values())
    if only := set(options.only or ()):
        if unknown := only - {name for each in mutants for name in (each.name, each.route)}:
            parser.error(f"no such mutant or route: {', '.join(sorted(unknown))}")
        mutants = [each for each in mutants if only & {each.name, each.route}]
    if options.witnesses and extra:
        parser.error(f"--witnesses does not run pytest, and has no use for {' '.join(extra)}")
    # pytest imports the plugin from here, and workers the driver.
    paths = filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)])
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)
    if options.witnesses:
        return 0 if check_witnesses(mutants, options.reveal) else 1
    return benchmark(mutants, options, extra)


if __name__ == "__main__":
    sys.exit(main())
