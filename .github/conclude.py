"""Ends a night: merges its reports, compares them with the baseline, and moves the baseline on.

NIGHT holds plan.json, jobs/ID/ for each job, and baseline/STACK/ from earlier nights. It gets
report/, with the diff inside, and next/, which is the next night's baseline.
"""

from __future__ import annotations

import argparse
import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from kconform.core.errors import InputError
from kconform.core.text import escaped
from kconform.diff.checks import judged
from kconform.diff.comparison import Diff, compare_by_name
from kconform.diff.rendering import as_json, as_markdown, as_text, headline
from kconform.diff.scope import finished, key_of, undrawn
from kconform.report.extent import cut_short, missing_shards, out_of_time
from kconform.report.merged_directory import write_merged
from kconform.report.merging import merge
from kconform.report.stacks import StackReport, read_stacks
from kconform.report.step_summary import append_step_summary

#: The workflow writes pytest's exit code to this file, beside the job's report.
EXIT_CODE = "exit-code"


def _job(folder: Path, problems: list[str]) -> list[StackReport]:
    try:
        [report] = read_stacks(folder)
    except InputError as error:
        problems.append(f"{folder.name} produced no report: {error}")
        return []
    file = folder / EXIT_CODE
    code = file.read_text().strip() if file.exists() else "0"
    if cut_short(report.run):
        problems.append(f"{folder.name} was cut short")
    elif not any(judged(result.verdict) for result in report.results):
        problems.append(f"{folder.name} judged nothing")
    elif code != "0" and not (code == "1" and any(r.verdict.new for r in report.results)):
        problems.append(f"{folder.name} exited {code}, and no finding accounts for that")
    return [report]


def _tonight(night: Path, jobs: dict[str, list[str]], problems: list[str]) -> Iterator[StackReport]:
    for names in jobs.values():
        reports = [report for name in names for report in _job(night / "jobs" / name, problems)]
        try:
            yield from merge(reports).stacks
        except InputError as error:
            problems.append(str(error))


def _baseline(folder: Path, problems: list[str]) -> Iterator[StackReport]:
    for path in sorted(folder.glob("*/run.json")):
        try:
            yield from read_stacks(path.parent)
        except InputError as error:
            problems.append(f"the baseline starts anew: {error}")


def _following(old: StackReport | None, new: StackReport) -> StackReport:
    """A broken night must not take the place of a whole one, but its failures are handed on."""
    sound = any(judged(result.verdict) for result in new.results)
    if old is None:
        return new
    if sound and not cut_short(new.run) and not missing_shards(new.run):
        return _filled(finished(new), old) if out_of_time(new.run) else new
    return replace(old, replays=[*old.replays, *(r for r in new.replays if r not in old.replays)])


def _filled(new: StackReport, old: StackReport) -> StackReport:
    """A check that the night did not reach keeps its last result, to be compared later."""
    unreached = set(map(key_of, undrawn(old))) - set(map(key_of, new.results))
    kept = [result for result in old.results if key_of(result) in unreached]
    causes = {cause for result in kept for cause in result.causes} & set(old.folders)
    return replace(
        new,
        results=[*new.results, *kept],
        explanations={**{c: old.explanations[c] for c in causes if c}, **new.explanations},
        folders={**{c: old.folders[c] for c in causes if c}, **new.folders},
    )


def _announce(diff: Diff, problems: Sequence[str]) -> None:
    listed = "".join(f"- {escaped(problem)}\n" for problem in problems)
    append_step_summary(f"## Jobs that failed\n\n{listed}\n" * bool(problems) + as_markdown(diff))
    print(as_text(diff), end="")
    # GitHub shows these lines on the run's page.
    for problem in problems:
        print(f"::error::{' '.join(problem.split())}")
    if diff.regressions or diff.partial:
        print(f"::{'error' if diff.regressions else 'warning'}::{headline(diff)}")


def conclude(night: Path) -> int:
    jobs: dict[str, list[str]] = {}
    try:
        for job in json.loads((night / "plan.json").read_bytes())["jobs"]:
            jobs.setdefault(job["stack"], []).append(job["id"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"cannot read {night / 'plan.json'}: {error}") from None
    problems: list[str] = []
    new = list(_tonight(night, jobs, problems))
    old = {stack.name: stack for stack in _baseline(night / "baseline", problems)}
    diff = compare_by_name([stack for name, stack in old.items() if name in jobs], new)
    if new:
        write_merged(new, night / "report")
        texts = {"txt": as_text(diff, True), "md": as_markdown(diff, True), "json": as_json(diff)}
        for suffix, text in texts.items():
            (night / "report" / f"diff.{suffix}").write_text(text, "utf-8", errors="replace")
    shutil.rmtree(night / "next", ignore_errors=True)
    for name, stack in (old | {s.name: _following(old.get(s.name), s) for s in new}).items():
        write_merged([stack], night / "next" / name)
    _announce(diff, problems)
    return int(bool(diff.regressions or problems))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Exits 1 on a regression or a failed job, and 2 on bad input."
    )
    parser.add_argument("night", type=Path, metavar="NIGHT")
    try:
        return conclude(parser.parse_args().night)
    except InputError as error:
        print(f"conclude: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
