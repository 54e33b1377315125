"""Reads and writes replay.jsonl, the failed checks that the next run repeats first."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import msgspec

from kconform.core.case import Case
from kconform.core.disk import write_whole
from kconform.core.options import Options, frozen
from kconform.core.result import Result, Status
from kconform.core.route import CheckKey
from kconform.report.extent import Run
from kconform.report.reading import REPLAY, read_lines, read_run, require_format
from kconform.report.schema import FORMAT


@dataclass(frozen=True)
class Failure:
    """A check that had a new finding, with all that it takes to run it again."""

    case: Case
    route: str
    device: str
    #: Whether a seed chose the model.
    drawn: bool = False
    #: A generated model's graph, as JSON. Known issues about Keras operators are matched on it.
    graph: Any = None
    #: What still failed when known issues' nodes were cut out of the graph.
    remainder: str | None = None
    #: The shard that last saw it fail.
    shard: tuple[int, int] | None = None
    #: When it was last judged, in UTC. Of two records of one check, the later counts.
    judged: str = ""
    #: Whether it had no new finding when last judged. This overrules other shards' older records.
    settled: bool = False
    #: Its route's options. If there are any, only a run with the same options repeats the check.
    options: Options = ()

    @property
    def key(self) -> tuple[CheckKey, int]:
        """The check's key and the Keras generation, since Keras 2 and 3 share models' names."""
        case = self.case
        return CheckKey(case.family, case.name, self.route, self.device, self.options), case.keras

    def to_json(self) -> dict[str, Any]:
        # The case's path is left out, since the file may change or be on another host.
        line = {"format": FORMAT, **vars(self), "case": replace(self.case, path=None).to_json()}
        del line["options"]
        if self.options:
            line["options"] = dict(self.options)
        return line

    @classmethod
    def from_json(cls, data: Any) -> Failure:
        options = frozen(msgspec.convert(data, dict[str, Any]).get("options", {}))
        return msgspec.convert({**data, "options": options}, cls)


def read_failures(folders: Iterable[Path]) -> list[Failure]:
    """Return the checks that still fail, according to all these reports together."""
    records = []
    for folder in folders:
        records += read_records(folder, REPLAY, read_run(folder))
    return unsettled(records)


def write_failures(folder: Path, failures: Iterable[Failure], name: str = REPLAY) -> None:
    write_whole(folder / name, "".join(map(_line, failures)))


def _line(failure: Failure) -> str:
    return json.dumps(failure.to_json()) + "\n"


def read_records(folder: Path, name: str, run: Run) -> list[Failure]:
    """Return every record of one replay file, settled or not. A missing file has none."""

    def parse(line: bytes) -> Failure:
        require_format(folder / name, data := json.loads(line))
        return Failure.from_json(data)

    return list(read_lines(folder, name, parse, run)) if (folder / name).exists() else []


def unsettled(records: Iterable[Failure]) -> list[Failure]:
    """Return the checks whose latest record is still a failure, the least recently judged first."""
    latest = {each.key: each for each in sorted(records, key=lambda each: each.judged)}
    failing = (failure for failure in latest.values() if not failure.settled)
    return sorted(failing, key=lambda failure: (failure.judged, failure.key))


class Backlog:
    """A run's replay.jsonl. It starts with the earlier runs' failures, before any check is run."""

    def __init__(self, folder: Path, carried: Iterable[Failure]) -> None:
        self._folder = folder
        self._records = {failure.key: failure for failure in carried}

    def __len__(self) -> int:
        return sum(not failure.settled for failure in self._records.values())

    def write(self) -> None:
        write_failures(self._folder, self._records.values())

    def update(self, result: Result, keras: int, failure: Failure | None) -> None:
        """Add a failure, or mark one as resolved. A skipped or inconclusive check resolves none."""
        key = result.key, keras
        if failure is None and key not in self._records:
            # A record without options is repeated by a run with any options.
            key = result.key._replace(options=()), keras
        judged = result.verdict.status in (Status.PASS, Status.FAIL)
        if failure is None and judged and not result.verdict.new and key in self._records:
            failure = replace(self._records[key], settled=True)
        if failure is not None:
            now = datetime.now(timezone.utc).isoformat(timespec="microseconds")
            self._records[key] = replace(failure, judged=now)
            with (self._folder / REPLAY).open("a", encoding="utf-8") as lines:
                lines.write(_line(self._records[key]))
