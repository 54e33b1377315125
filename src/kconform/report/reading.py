"""Reads a report folder. docs/results.md describes its format."""

from __future__ import annotations

import codecs
import contextlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from kconform.checking.explain.explanation import Explanation
from kconform.core.errors import InputError
from kconform.core.result import Result
from kconform.report.extent import Run
from kconform.report.schema import FORMAT, ResultLine, RunFile, explanation_from

RESULTS, REPLAY = "results.jsonl", "replay.jsonl"
T = TypeVar("T")


@dataclass(frozen=True)
class RunReport:
    run: Mapping[str, Any]
    results: list[Result]
    explanations: Mapping[str, Explanation]


def is_report(path: Path) -> bool:
    try:
        run = json.loads((path / "run.json").read_bytes())
    except (OSError, ValueError, RecursionError):
        return False
    # `kconform` is null in what release 0.1.0 merged from reports of two releases.
    ours = {"format": int, "kconform": str | None, "started": str, "versions": dict}
    return isinstance(run, dict) and all(isinstance(run.get(k, ...), t) for k, t in ours.items())


def require_report(path: Path) -> None:
    if not is_report(path):
        raise InputError(f"{path} is not a kconform report; give the folder that holds run.json")


def read_report(path: Path) -> RunReport:
    run = read_run(path)
    results = [result for _, result in read_results(path, run)]
    explanations = map(read_explanation, sorted(path.glob("findings/*/finding.json")))
    return RunReport(run, results, {each.id: each for each in explanations})


def read_run(path: Path) -> dict[str, Any]:
    require_report(path)
    with _damage(path / "run.json"):
        run: dict[str, Any] = json.loads((path / "run.json").read_bytes())
        require_format(path, run)
        msgspec.convert(run, RunFile)
    return run


def require_format(path: Path, data: Any) -> None:
    if isinstance(data, dict) and data.get("format") != FORMAT:
        raise InputError(f"{path} has format {data.get('format')}; this kconform reads {FORMAT}")


def read_results(path: Path, run: Run, keep_lines: bool = False) -> Iterator[tuple[Any, Result]]:
    """Yield each result, after the name of its stack if the report has several."""
    stacks = [each.get("stack") for each in run.get("stacks", ())]

    def parse(line: bytes) -> tuple[str | None, Result]:
        parsed = msgspec.convert(json.loads(line), ResultLine)
        if stacks and parsed.stack not in stacks:
            raise ValueError("its stack is not among those of run.json")
        return parsed.stack, parsed.result(line if keep_lines else b"")

    return read_lines(path, RESULTS, parse, run)


def line_counts(folder: Path, names: Iterable[str]) -> dict[str, int]:
    """Return the `lines` of run.json, by which a reader tells that a file has lost its end."""
    counts = {}
    for name in names:
        if (folder / name).exists():
            with (folder / name).open("rb") as lines:
                counts[name] = sum(1 for _ in lines)
    return counts


def read_lines(folder: Path, name: str, parse: Callable[[bytes], T], run: Run) -> Iterator[T]:
    """Yield each parsed line of a .jsonl file, and raise an InputError if the file is damaged.

    Only a run that was killed, or is still going, may leave its last line unfinished.
    """
    file = folder / name
    count = 0
    with _damage(file), file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.removeprefix(codecs.BOM_UTF8).strip():
                continue
            count += 1
            try:
                yield parse(line)
            except (ValueError, RecursionError) as error:
                cut_off = isinstance(error, json.JSONDecodeError) and not line.endswith(b"\n")
                if run.get("complete") or not cut_off:
                    why = "it is not UTF-8" if b"\0" in line else error
                    raise InputError(f"{file}, line {number} is damaged: {why}") from None
    if count < (written := run.get("lines", {}).get(name, 0)):
        raise InputError(
            f"{file} is cut short: it has {count} of its {written} lines; copy the report again"
        )


def read_explanation(file: Path) -> Explanation:
    with _damage(file):
        return explanation_from(json.loads(file.read_bytes()))


@contextlib.contextmanager
def _damage(file: Path) -> Iterator[None]:
    """Turn a failure to read or parse the file into an InputError that names it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is damaged: {error}") from None
