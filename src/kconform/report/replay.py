"""Reads and writes replay.jsonl, the failed checks that the next run repeats first."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from kconform.core.case import Case
from kconform.core.errors import InputError
from kconform.core.options import Options, frozen
from kconform.core.result import Result, Status
from kconform.core.route import CheckKey
from kconform.report.directory import write_whole
from kconform.report.reading import REPLAY, require_report

FORMAT = 1


@dataclass(frozen=True)
class Failure:
    """A check that had a new finding, with all that it takes to run it again."""

    case: Case
    route: str
    device: str
    #: Whether a seed chose the model.
    drawn: bool = False
    #: A generated model's graph, as JSON. Known issues see inside its loops and subclasses.
    graph: Any = None
    #: What still failed when known issues' nodes were cut out of the graph.
    remainder: str | None = None
    #: The shard that last saw it fail.
    shard: tuple[int, int] | None = None
    #: When it was last judged, in UTC. Of two records of one check, the later counts.
    judged: str = ""
    #: Whether that was without a new finding. It overrules other shards' older records.
    settled: bool = False
    #: Its route's options. With some, only a run that has the same repeats it.
    options: Options = ()

    @property
    def key(self) -> tuple[CheckKey, int]:
        """With the Keras generation, since a model has the same name in both."""
        case = self.case
        return CheckKey(case.family, case.name, self.route, self.device, self.options), case.keras

    def to_json(self) -> dict[str, Any]:
        # Without its path, since the file may change or be on another host.
        line = {"format": FORMAT, **vars(self), "case": replace(self.case, path=None).to_json()}
        del line["options"]
        return line | ({"options": dict(self.options)} if self.options else {})

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Failure:
        fields = {name: value for name, value in data.items() if name != "format"}
        case, fields["options"] = Case.from_json(data["case"]), frozen(data.get("options", {}))
        failure = cls(**{**fields, "case": case, "shard": tuple(data["shard"] or ()) or None})
        texts = (*failure.key[0][:4], case.source, failure.judged, failure.remainder or "")
        if not all(isinstance(text, str) for text in texts) or case.keras not in (2, 3):
            raise ValueError("a field has the wrong type")
        return failure


def read_failures(folders: Iterable[Path]) -> list[Failure]:
    """What is still failing by the reports in these folders, the longest unjudged first."""
    latest: dict[tuple[CheckKey, int], Failure] = {}
    for folder in folders:
        require_report(folder)
        for failure in _records(folder / REPLAY):
            if failure.judged >= latest.setdefault(failure.key, failure).judged:
                latest[failure.key] = failure
    failing = (failure for failure in latest.values() if not failure.settled)
    return sorted(failing, key=lambda failure: (failure.judged, failure.key))


def write_failures(folder: Path, failures: Iterable[Failure]) -> None:
    write_whole(folder / REPLAY, "".join(map(_line, failures)))


def _line(failure: Failure) -> str:
    return json.dumps(failure.to_json()) + "\n"


def _records(path: Path) -> list[Failure]:
    try:
        lines = path.read_bytes().splitlines(keepends=True)
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    records = []
    for number, line in enumerate(lines, 1):
        try:
            data = json.loads(line)
            if data["format"] != FORMAT:
                raise InputError(
                    f"{path} has format {data['format']}; this kconform reads {FORMAT}"
                )
            records.append(Failure.from_json(data))
        except (ValueError, LookupError, TypeError, AttributeError):
            # A killed run may leave its last line unfinished.
            if line.endswith(b"\n") and line.strip():
                raise InputError(f"{path}, line {number} is damaged; mend or remove it") from None
    return records


class Backlog:
    """A run's replay.jsonl. It holds all that was carried in before anything is checked."""

    def __init__(self, folder: Path, carried: Iterable[Failure]) -> None:
        self._folder = folder
        self._records = {failure.key: failure for failure in carried}

    def __len__(self) -> int:
        return sum(not failure.settled for failure in self._records.values())

    def write(self) -> None:
        write_failures(self._folder, self._records.values())

    def update(self, result: Result, keras: int, failure: Failure | None) -> None:
        """Add a failure, or settle one. A skipped or inconclusive check settles nothing."""
        key = result.key, keras
        if failure is None and key not in self._records:
            key = result.key._replace(options=()), keras
        judged = result.verdict.status in (Status.PASS, Status.FAIL)
        if failure is None and judged and not result.verdict.new and key in self._records:
            failure = replace(self._records[key], settled=True)
        if failure is not None:
            now = datetime.now(timezone.utc).isoformat(timespec="microseconds")
            self._records[key] = replace(failure, judged=now)
            with (self._folder / REPLAY).open("a", encoding="utf-8") as lines:
                lines.write(_line(self._records[key]))
