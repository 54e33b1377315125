"""`kconform night`: plans a night, runs one of its jobs, and concludes it."""

from __future__ import annotations

import argparse
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec

from kconform.core.disk import write_whole
from kconform.core.errors import InputError
from kconform.core.text import escaped, nearest, printable
from kconform.diff.rendering import as_markdown, as_text, headline
from kconform.night.conclusion import Conclusion, conclude
from kconform.night.jobs import run_job
from kconform.night.plan import PLAN, SLACK_MINUTES, plan_for, read_plan, runner_of
from kconform.night.stacks_file import DEFAULT_PATH, Name, StackSettings, read_stacks_file
from kconform.report.step_summary import append_step_summary

_MINUTES = 90
#: GitHub ends a job on its own runners after this many minutes, whatever its timeout.
_GITHUB_MINUTES = 360


def run(options: argparse.Namespace) -> int:
    if options.step == "plan":
        _plan(options)
    elif options.step == "job":
        jobs = {job.id: job for job in read_plan(options.night).jobs}
        if options.id not in jobs:
            raise InputError(f"the plan has no job {options.id!r}{nearest(options.id, jobs)}")
        run_job(options.night, jobs[options.id], options.args)
    else:
        conclusion = conclude(options.night, options.stacks if options.step == "accept" else None)
        _announce(conclusion, options.night)
        return int(conclusion.is_red)
    return 0


def _plan(options: argparse.Namespace) -> None:
    # A scheduled workflow has no inputs, so it passes empty strings for these options.
    seed = options.seed or str(secrets.randbelow(10**9))
    minutes = options.budget or str(_MINUTES)
    if not (seed.isdecimal() and minutes.isdecimal() and int(minutes)):
        raise InputError("the seed must be a whole number, and the budget a positive one")
    if _is_on_github() and int(minutes) + SLACK_MINUTES > _GITHUB_MINUTES:
        most = _GITHUB_MINUTES - SLACK_MINUTES
        raise InputError(f"GitHub ends a long job, so the budget may be {most} minutes at most")
    stacks = _chosen(options.config, options.stacks.replace(",", " ").split())
    text = msgspec.json.encode(plan_for(stacks, int(seed), int(minutes))).decode()
    if options.night:
        _begin(options.night, text)
    print(text)


def _chosen(path: Path | None, names: list[str]) -> dict[str, StackSettings]:
    """Return the settings of the named stacks, or of all that have a runner if none is named."""
    if path is None and not DEFAULT_PATH.exists():
        try:
            return dict.fromkeys(msgspec.convert(names or ["default"], list[Name]), StackSettings())
        except msgspec.ValidationError:
            raise InputError("keep a stack's name to letters, digits, '.', '_' and '-'") from None
    stacks = read_stacks_file(path or DEFAULT_PATH)
    for name in names:
        if name not in stacks:
            raise InputError(f"{path or DEFAULT_PATH} has no stack {name!r}{nearest(name, stacks)}")
        if not runner_of(stacks[name]):
            raise InputError(f"the stack {name} has no runner: {stacks[name].runner} is not set")
    return {name: stacks[name] for name in names or stacks if runner_of(stacks[name])}


def _begin(night: Path, plan: str) -> None:
    """Write the plan, and make the `next` folder of the last night the baseline."""
    try:
        night.mkdir(parents=True, exist_ok=True)
        if (night / "next").is_dir():
            shutil.rmtree(night / "baseline", ignore_errors=True)
            (night / "next").rename(night / "baseline")
        write_whole(night / PLAN, f"{plan}\n")
    except OSError as error:
        raise InputError(f"cannot write to {night}: {error.strerror}") from None


def _is_on_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def _announce(conclusion: Conclusion, night: Path) -> None:
    """Print the night's conclusion, and add it to GitHub's job summary."""
    diff = conclusion.diff
    advice = list(_advice(conclusion, night))
    sections = {
        "Jobs that failed": conclusion.problems,
        "Lost coverage": conclusion.losses,
        "Accepted": conclusion.accepted,
        "What to do": advice,
    }
    for heading, lines in sections.items():
        if lines:
            listed = "".join(f"- {escaped(line)}\n" for line in lines)
            append_step_summary(f"## {heading}\n\n{listed}\n")
    append_step_summary(as_markdown(diff))
    print(as_text(diff), end="")
    told = [("notice", f"accepted: {line}") for line in conclusion.accepted]
    told += (("error", line) for line in (*conclusion.problems, *conclusion.losses))
    if diff.regressions or diff.partial:
        told.append(("error" if diff.regressions else "warning", headline(diff)))
    # GitHub shows lines of the first form on the run's page.
    form = "::{}::{}" if _is_on_github() else "{}: {}"
    for level, line in (*told, *(("notice", each) for each in advice)):
        print(form.format(level, printable(" ".join(line.split()))))
    print(f"the night is {'red' if conclusion.is_red else 'green'}")


def _advice(conclusion: Conclusion, night: Path) -> Iterator[str]:
    if conclusion.losses:
        yield f"if the lost coverage is not to return, run: kconform night accept {night}"
    findings = night / "report" / "findings"
    for stack in (each for each in conclusion.diff.stacks if each.versions):
        for cause in dict.fromkeys(each.cause for each in stack.changes if each.regression):
            if cause and (findings / cause / "repro.py").exists():
                yield f"to find the release that broke it, run: kconform bisect {findings / cause}"
