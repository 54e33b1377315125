"""Reads a report folder, merged or not, as one report for each of its stacks."""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kconform.core.result import Result
from kconform.report.extent import Run
from kconform.report.reading import (
    REPLAY,
    RunReport,
    read_explanation,
    read_results,
    read_run,
)
from kconform.report.replay import Failure, read_records, unsettled

#: In a report of several stacks: the folder with each one's replay.jsonl.
REPLAYS = "replays"
#: Inside a cause's folder: the other stacks' own reproductions of it.
OTHER_STACKS = "stacks"


@dataclass(frozen=True)
class StackReport(RunReport):
    #: Where each cause's files are.
    folders: Mapping[str, Path] = field(default_factory=dict)
    replays: Sequence[Failure] = ()

    @property
    def name(self) -> str:
        return stack_name(self.run)

    @property
    def failing(self) -> list[Failure]:
        """The failures left for the next run to replay, including any this run did not reach."""
        return unsettled(self.replays)


def stack_name(run: Run) -> str:
    return str(run.get("stack") or f"tensorflow {run['versions'].get('tensorflow', 'unknown')}")


def folder_name(stack: str) -> str:
    """Return a name for the stack's files that is safe on any file system."""
    safe = re.sub(r"[^a-z0-9_-]+", "_", stack.lower())[:40]
    # Names that differ only in case or punctuation must not share a folder.
    return safe if safe == stack else f"{safe}-{hashlib.sha256(stack.encode()).hexdigest()[:6]}"


def replays_of(stack: str) -> str:
    """Return where a report of several stacks keeps this one's replay.jsonl."""
    return f"{REPLAYS}/{folder_name(stack)}.jsonl"


def read_stacks(path: Path, keep_lines: bool = True) -> list[StackReport]:
    """Read one report per stack. `keep_lines` keeps the raw JSON lines, which only merges need."""
    run = read_run(path)
    results: dict[str | None, list[Result]] = defaultdict(list)
    for name, result in read_results(path, run, keep_lines):
        results[name if "stacks" in run else None].append(result)

    def stack(own: Run, name: str | None, folders: Iterable[Path], replays: str) -> StackReport:
        found = [(read_explanation(folder / "finding.json"), folder) for folder in folders]
        return StackReport(
            {key: value for key, value in own.items() if key not in ("findings", "lines")},
            results[name],
            {explanation.id: explanation for explanation, _ in found},
            {explanation.id: folder for explanation, folder in found},
            read_records(path, replays, {**own, "lines": run.get("lines", {})}),
        )

    if "stacks" not in run:
        files = sorted(path.glob("findings/*/finding.json"))
        return [stack(run, None, (file.parent for file in files), REPLAY)]
    stacks = []
    for own in run["stacks"]:
        name = stack_name(own)
        folders = [_folder(path, cause, name) for cause in own.get("findings", ())]
        stacks.append(stack(own, name, folders, replays_of(name)))
    return stacks


def _folder(path: Path, cause: str, stack: str) -> Path:
    """Return the folder with this stack's files for a cause, in a report of several stacks."""
    shared = path / "findings" / Path(cause).name
    own = shared / OTHER_STACKS / folder_name(stack)
    return own if own.is_dir() else shared
