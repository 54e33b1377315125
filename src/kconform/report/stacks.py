"""A report folder, merged or not, as one report for each of its stacks."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kconform.checking.explain.explanation import Explanation
from kconform.core.errors import InputError
from kconform.report.extent import Run, shortfalls
from kconform.report.reading import REPLAY, RunReport, read_report
from kconform.report.replay import Failure

Line = Mapping[str, Any]
#: In a report of several stacks: the folder with each one's replay.jsonl.
REPLAYS = "replays"
#: Inside a cause's folder: the other stacks' own reproductions of it.
OTHER_STACKS = "stacks"


@dataclass(frozen=True)
class StackReport(RunReport):
    #: Each result as it was written, so that a merge keeps the fields that it does not know.
    lines: Sequence[Line] = ()
    #: Where each cause's files are.
    folders: Mapping[str, Path] = field(default_factory=dict)
    replays: Sequence[Line] = ()

    @property
    def name(self) -> str:
        return stack_name(self.run)

    @property
    def failing(self) -> list[Failure]:
        """The failures that it hands on, whether or not it came to them."""
        records = sorted(map(Failure.from_json, self.replays), key=lambda each: each.judged)
        return [each for each in {r.key: r for r in records}.values() if not each.settled]


def stack_name(run: Run) -> str:
    return str(run.get("stack") or f"tensorflow {run['versions'].get('tensorflow', 'unknown')}")


def folder_name(stack: str) -> str:
    safe = re.sub(r"[^a-z0-9_-]+", "_", stack.lower())[:40]
    # Names that differ only in case or punctuation must not share a folder.
    return safe if safe == stack else f"{safe}-{hashlib.sha256(stack.encode()).hexdigest()[:6]}"


def read_stacks(path: Path) -> list[StackReport]:
    try:
        stacks = _split(path, read_report(path))
        if not stacks:
            raise ValueError("run.json lists no stack")
        for stack in stacks:
            _check(stack)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"the report in {path} is damaged: {error!r}") from None
    return stacks


def _check(stack: StackReport) -> None:
    """Raises now what would otherwise be raised in the middle of a comparison or a merge."""
    run, _ = stack.run, stack.failing
    shortfalls(run)
    for name, kind in (("versions", dict), ("known_issues", dict), ("started", str)):
        if not isinstance(run[name], kind):
            raise TypeError(f"{name} in run.json")


def _split(path: Path, report: RunReport) -> list[StackReport]:
    # A run that is still going may have written more by now.
    lines = _lines(path / "results.jsonl")[: len(report.results)]
    if "stacks" not in report.run:
        replays = _lines(path / REPLAY)
        folders = {cause: _folder(path, cause) for cause in report.explanations}
        return [
            StackReport(report.run, report.results, report.explanations, lines, folders, replays)
        ]
    stacks = []
    for entry in report.run["stacks"]:
        name = entry["stack"]
        own = [index for index, line in enumerate(lines) if line["stack"] == name]
        folders = {cause: _folder(path, cause, name) for cause in entry["findings"]}
        stacks.append(
            StackReport(
                {key: value for key, value in entry.items() if key != "findings"},
                [report.results[index] for index in own],
                {cause: _explanation(folder) for cause, folder in folders.items()},
                [_without_stack(lines[index]) for index in own],
                folders,
                _lines(path / REPLAYS / f"{folder_name(name)}.jsonl"),
            )
        )
    return stacks


def _lines(file: Path) -> list[Line]:
    if not file.exists():
        return []
    with file.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.endswith("\n") and line.strip()]


def _without_stack(line: Line) -> Line:
    return {key: value for key, value in line.items() if key != "stack"}


def _folder(path: Path, cause: str, stack: str | None = None) -> Path:
    # A merge writes to a folder of this name.
    if Path(cause).name != cause or cause in ("", ".."):
        raise ValueError(f"{cause} is not a finding's id")
    shared = path / "findings" / cause
    own = shared / OTHER_STACKS / folder_name(stack) if stack else shared
    return own if own.is_dir() else shared


def _explanation(folder: Path) -> Explanation:
    return Explanation.from_json(json.loads((folder / "finding.json").read_bytes()))
