"""Writes a merged report into a folder that may hold one of its inputs, or an earlier report."""

from __future__ import annotations

import itertools
import json
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from kconform.core import __version__
from kconform.core.errors import InputError
from kconform.core.result import Result
from kconform.report.extent import Run, known_issues_of
from kconform.report.merging import common, own_parts
from kconform.report.ownership import claimed
from kconform.report.page import page
from kconform.report.reading import REPLAY, RESULTS, line_counts, read_run
from kconform.report.replay import write_failures
from kconform.report.schema import FORMAT
from kconform.report.stacks import (
    OTHER_STACKS,
    REPLAYS,
    StackReport,
    folder_name,
    read_stacks,
    replays_of,
)

#: run.json is moved in last and out first, so a partly moved report is never read as complete.
_ENTRIES = (RESULTS, REPLAY, REPLAYS, "findings", "index.html", "run.json")


def write_merged(stacks: Sequence[StackReport], path: Path) -> Path | None:
    """Write the merged report into the folder.

    An earlier report there is deleted if the merge has all of it. Otherwise it is moved to a
    subfolder, which is returned.
    """
    if (path / REPLAYS).exists() and not (path / "run.json").exists():
        raise InputError(f"{path / REPLAYS} would be overwritten; choose another --report-dir")
    try:
        with claimed(path), tempfile.TemporaryDirectory(prefix=".merging-", dir=path) as name:
            draft = Path(name)
            _write(stacks, draft)
            # This raises if the draft cannot be read back, before any earlier report is touched.
            read_run(draft)
            superseded = _supersedes(stacks, draft, path)
            earlier = set_aside(path)
            _move(draft, path, _ENTRIES)
        if earlier and superseded:
            shutil.rmtree(earlier)
            return None
    except OSError as error:
        raise InputError(f"cannot write a report to {path}: {error.strerror or error}") from None
    return earlier


def _write(stacks: Sequence[StackReport], path: Path) -> None:
    several = len(stacks) > 1
    with (path / RESULTS).open("w", encoding="utf-8") as file:
        for stack in stacks:
            label = {"stack": stack.name} if several else {}
            file.writelines(json.dumps(_line(result) | label) + "\n" for result in stack.results)
    # With several stacks, list only failures, so that one stack's pass cannot cancel another's.
    write_failures(path, (f for s in stacks for f in (s.failing if several else s.replays)))
    for stack in stacks:
        if several and stack.replays:
            (path / REPLAYS).mkdir(exist_ok=True)
            write_failures(path, stack.replays, replays_of(stack.name))
        for cause, source in stack.folders.items():
            folder = path / "findings" / cause
            if folder.exists():
                folder = folder / OTHER_STACKS / folder_name(stack.name)
            shutil.copytree(source, folder, ignore=shutil.ignore_patterns(OTHER_STACKS))
    (path / "index.html").write_text(page(*stacks), "utf-8", errors="replace")
    lines = line_counts(path, [RESULTS, REPLAY, *(replays_of(stack.name) for stack in stacks)])
    (path / "run.json").write_text(json.dumps({**_run(stacks), "lines": lines}, indent=2) + "\n")


def _line(result: Result) -> dict[str, Any]:
    return {key: value for key, value in json.loads(result.line).items() if key != "stack"}


def _run(stacks: Sequence[StackReport]) -> Run:
    runs = [stack.run for stack in stacks]
    if len(runs) == 1:
        return runs[0]
    shared, versions = common(runs), common([run["versions"] for run in runs])
    return {
        "format": FORMAT,
        "kconform": __version__,
        "command": "report",
        "started": min(run["started"] for run in runs),
        **{key: shared.get(key) for key in ("seed", "profile", "platform")},
        "versions": {name: version for name, version in versions.items() if version},
        "known_issues": known_issues_of(runs),
        "complete": all(run.get("complete") for run in runs),
        "stacks": [{**stack.run, "findings": list(stack.folders)} for stack in stacks],
    }


def _supersedes(stacks: Sequence[StackReport], draft: Path, path: Path) -> bool:
    """Return whether the merge has every run, line and file of the report in the folder."""
    try:
        earlier = read_stacks(path)
    except InputError:
        return False

    def facts(stack: StackReport) -> set[str]:
        items = (
            *own_parts(stack.run),
            *map(_line, stack.results),
            *(f.to_json() for f in stack.replays),
        )
        return {json.dumps({**item, "stack": stack.name}, sort_keys=True) for item in items}

    def files(folder: Path) -> set[bytes]:
        return {file.read_bytes() for file in folder.glob("findings/**/*") if file.is_file()}

    own = {path / replays_of(stack.name) for stack in earlier if len(earlier) > 1}
    if any(file not in own for file in path.glob(f"{REPLAYS}/*")):
        return False

    merged = {fact for stack in stacks for fact in facts(stack)}
    return all(facts(stack) <= merged for stack in earlier) and files(path) <= files(draft)


def set_aside(path: Path) -> Path | None:
    """Move the folder's report into a new subfolder, and return that."""
    if not (path / "run.json").exists():
        return None
    folders = (path / f"earlier-{number}" for number in itertools.count(1))
    earlier = next(folder for folder in folders if not folder.exists())
    earlier.mkdir()
    _move(path, earlier, reversed(_ENTRIES))
    return earlier


def _move(source: Path, target: Path, names: Iterable[str]) -> None:
    for name in names:
        if (source / name).exists():
            (source / name).rename(target / name)
