"""Runs one job of a night, and later checks that the job left a sound report of its own."""

from __future__ import annotations

import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from kconform.core.errors import InputError
from kconform.core.text import counting
from kconform.diff.checks import judged
from kconform.night.plan import NightJob, Plan
from kconform.report.doubts import doubts
from kconform.report.extent import cut_short, parts_of
from kconform.report.reading import is_report
from kconform.report.stacks import StackReport, read_stacks

#: The job's exit code, in a file beside its report.
EXIT_CODE = "exit-code"


def run_job(night: Path, job: NightJob, more: Sequence[str]) -> None:
    """Run the suite for one job, with `more` arguments, and record its exit code in a file.

    The code is not passed on, since the night's conclusion decides what the findings mean.
    """
    night = night.absolute()
    folder, baseline = night / "jobs" / job.id, night / "baseline" / job.stack
    own = [sys.executable, "-m", "kconform", "run"]
    command = [*(shlex.split(job.command) if job.command else own), *shlex.split(job.args)]
    command.append(f"--report-dir={folder}")
    if is_report(baseline):
        command.append(f"--replay={baseline}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # This stays if the job is killed.
        (folder / EXIT_CODE).write_text("unknown\n")
        code = subprocess.run([*command, *more]).returncode
        (folder / EXIT_CODE).write_text(f"{code}\n")
    except OSError as error:
        raise InputError(f"cannot run {job.id}: {error.filename}: {error.strerror}") from None


def reports_of(
    night: Path, plan: Plan, stack: str, baseline: StackReport | None, problems: list[str]
) -> list[StackReport]:
    """Return tonight's reports of a stack. What is wrong with its jobs goes into `problems`."""
    found: dict[str, StackReport] = {}
    for job in (job for job in plan.jobs if job.stack == stack):
        try:
            report, *others = read_stacks(night / "jobs" / job.id)
        except InputError as error:
            problems.append(f"{job.id} produced no report: {error}")
            continue
        why = "holds several stacks" if others else _why_not_its_own(report, job, plan, found)
        if why:
            problems.append(f"{job.id} {why}")
        else:
            found[job.id] = report
    for name in _stale(found, baseline) if baseline else ():
        problems.append(f"{name} holds a report from before tonight")
        del found[name]
    for name, report in found.items():
        problems += (f"{name} {fault}" for fault in _faults(report, night / "jobs" / name))
    return list(found.values())


def _why_not_its_own(
    report: StackReport, job: NightJob, plan: Plan, earlier: dict[str, StackReport]
) -> str | None:
    """Return why a report cannot be from this job of tonight's plan, or None if it can."""
    if report.name != job.stack:
        return f"holds a report of the stack {report.name}"
    if plan.seed is not None and (seed := report.run.get("seed")) != plan.seed:
        return f"holds another night's report: its seed is {seed}, and tonight's is {plan.seed}"
    shard = _shard(report)
    if twin := next((name for name, other in earlier.items() if _shard(other) == shard), None):
        return f"holds shard {shard}, as {twin} does"
    if job.argument("--shard") not in (None, shard):
        return f"holds shard {shard}, and was to run {job.argument('--shard')}"
    return None


def _shard(report: StackReport) -> str:
    return "{}/{}".format(*(report.run.get("shard") or (1, 1)))


def _stale(found: dict[str, StackReport], baseline: StackReport) -> list[str]:
    """Return the jobs whose reports are from before tonight, which a fixed seed would hide."""
    earlier = parts_of(baseline.run)
    ids = {part.get("run_id") for part in earlier}
    last = max(part["started"] for part in earlier)
    later = any(report.run["started"] > last for report in found.values())
    return [
        name
        for name, report in found.items()
        if report.run.get("run_id", "") in ids or (later and report.run["started"] < last)
    ]


def _faults(report: StackReport, folder: Path) -> Iterator[str]:
    """Yield what went wrong in a job, other than findings, as phrases that follow its id."""
    file = folder / EXIT_CODE
    code = file.read_text("utf-8-sig", "replace").strip() if file.exists() else "0"
    if code == "0":
        code = str(report.run.get("exit_code") or 0)
    errors = [result for result in report.results if result.is_own_error]
    accounted = {"0"}
    if any(result.verdict.new for result in report.results):
        accounted.add(str(pytest.ExitCode.TESTS_FAILED.value))
    if doubts(report.results):
        accounted.add(str(pytest.ExitCode.NO_TESTS_COLLECTED.value))
    if errors:
        first = str(errors[0].verdict.reason).splitlines()[-1]
        yield f"has {counting(len(errors), 'test')} that ended in an error, such as: {first}"
    if cut_short(report.run):
        yield "was cut short"
    elif not any(judged(result.verdict) for result in report.results):
        yield "judged nothing"
    elif code not in accounted and not errors:
        yield f"exited {code}, and no finding accounts for that"
