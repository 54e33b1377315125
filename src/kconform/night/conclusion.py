"""Ends a night: merges its reports, compares them with the baseline, and moves the baseline on.

The folder holds plan.json, jobs/ID/ for each job, and baseline/STACK/ from earlier nights. It gets
report/, with the diff inside, and next/, which is the next night's baseline.
"""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from kconform.core.disk import write_whole
from kconform.core.errors import InputError
from kconform.core.text import nearest
from kconform.diff.absence import AbsenceProof
from kconform.diff.comparison import Diff, StackDiff, compare, lacking
from kconform.diff.rendering import as_json, as_markdown, as_text
from kconform.night import coverage
from kconform.night.jobs import reports_of
from kconform.night.plan import Plan, read_plan
from kconform.report.extent import missing_shards
from kconform.report.merged_directory import set_aside, write_merged
from kconform.report.merging import merge
from kconform.report.stacks import StackReport, read_stacks


@dataclass
class Conclusion:
    diff: Diff = field(default_factory=lambda: Diff([]))
    #: Lines of text about the jobs that failed, the coverage that is lost, and the losses that were
    #: just accepted.
    problems: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)
    accepted: list[str] = field(default_factory=list)

    @property
    def is_red(self) -> bool:
        return bool(self.diff.regressions or self.problems or self.losses)


def conclude(night: Path, accept: Collection[str] | None = None) -> Conclusion:
    """Merge the jobs' reports, compare them with the baselines, and write the next baselines.

    `accept` names the stacks whose lost coverage is accepted. An empty collection means all, and
    None means none.
    """
    plan = read_plan(night)
    names = list(dict.fromkeys(job.stack for job in plan.jobs))
    for name in accept or ():
        if name not in names:
            raise InputError(f"the plan has no stack {name!r}{nearest(name, names)}")
    concluder = _Concluder(night, plan)
    for name in names:
        concluder.add(name, accept is not None and name in (accept or names))
    try:
        concluder.write()
    except OSError as error:
        raise InputError(f"cannot write to {night}: {error.strerror}") from None
    return concluder.made


class _Concluder:
    def __init__(self, night: Path, plan: Plan) -> None:
        self.made = Conclusion()
        self._night = night
        self._plan = plan
        self._proof = AbsenceProof()
        self._tonight: list[StackReport] = []
        #: By stack: its baseline, until tonight's results are added.
        self._baselines: dict[str, StackReport] = {}
        #: The baselines that cannot be read. Each is kept, and makes nights red, until accepted.
        self._damaged: dict[str, InputError] = {}
        for folder in sorted(path for path in (night / "baseline").glob("*") if path.is_dir()):
            try:
                self._baselines[folder.name] = read_stacks(folder)[0]
            except InputError as error:
                self._damaged[folder.name] = error

    def add(self, name: str, accepting: bool) -> None:
        """Compare one stack's results with its baseline, and work out its next baseline."""
        made = self.made
        old = self._baselines.get(name)
        problems: list[str] = []
        told = made.accepted if accepting else made.losses
        if name in self._damaged:
            told.append(f"{name} has lost its baseline: {self._damaged[name]}")
            if accepting:
                del self._damaged[name]
        new = self._merged(name, old, problems)
        made.problems += problems
        if new is None:
            if old:
                made.diff.stacks.append(lacking(name))
            return
        losses = coverage.losses_of(old, new)
        accepted = coverage.accepted_in(old)
        told += (f"{name} {line}" for line in losses.beyond(accepted).lines())
        if accepting:
            accepted = coverage.with_accepted(accepted, losses)
        compared = old and coverage.without(old, losses.checks.intersection(accepted.checks))
        diff = compare(compared, new, self._proof)
        made.diff.stacks.append(diff)
        self._tonight.append(new)
        # Beside a failed job a regression is easily overlooked, so the next night has it again.
        held_back = _regressed(diff) if problems else set()
        accepted = coverage.still_accepted(accepted, losses, new)
        if name not in self._damaged:
            self._baselines[name] = coverage.following(old, new, held_back, accepted)

    def _merged(
        self, name: str, old: StackReport | None, problems: list[str]
    ) -> StackReport | None:
        try:
            stacks = merge(reports_of(self._night, self._plan, name, old, problems)).stacks
        except InputError as error:
            problems.append(str(error))
            return None
        if stacks and not problems and (missing := missing_shards(stacks[0].run)):
            problems.append(f"{name} has no job for its shard {missing[0]}")
        return stacks[0] if stacks else None

    def write(self) -> None:
        night, diff = self._night, self.made.diff
        report = night / "report"
        if self._tonight:
            write_merged(self._tonight, report)
        else:
            # An earlier night's page must not pass for tonight's.
            set_aside(report)
        report.mkdir(exist_ok=True)
        texts = {"txt": as_text(diff, True), "md": as_markdown(diff, True), "json": as_json(diff)}
        for suffix, text in texts.items():
            write_whole(report / f"diff.{suffix}", text)
        # The next baseline appears whole or not at all.
        with tempfile.TemporaryDirectory(prefix=".concluding-", dir=night) as folder:
            following = Path(folder, "next")
            following.mkdir()
            for name, baseline in self._baselines.items():
                write_merged([baseline], following / name)
            for name in self._damaged:
                shutil.copytree(night / "baseline" / name, following / name)
            shutil.rmtree(night / "next", ignore_errors=True)
            following.rename(night / "next")


def _regressed(diff: StackDiff) -> set[coverage.Key]:
    return {(each.case, each.route, each.device) for each in diff.changes if each.regression}
