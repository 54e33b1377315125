"""Reads a report folder. docs/results.md describes its format."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kconform.checking.explain.explanation import Explanation
from kconform.core.errors import InputError
from kconform.core.result import Result

FORMAT = 1
REPLAY = "replay.jsonl"


@dataclass(frozen=True)
class RunReport:
    run: Mapping[str, Any]
    results: list[Result]
    explanations: Mapping[str, Explanation]


def is_report(path: Path) -> bool:
    try:
        return "kconform" in json.loads((path / "run.json").read_bytes())
    except (OSError, ValueError, TypeError):
        return False


def require_report(path: Path) -> None:
    if not is_report(path):
        raise InputError(f"{path} is not a kconform report; give the folder that holds run.json")


def read_report(path: Path) -> RunReport:
    require_report(path)
    try:
        run = json.loads((path / "run.json").read_bytes())
        if run["format"] != FORMAT:
            raise InputError(f"{path} has format {run['format']}; this kconform reads {FORMAT}")
        with (path / "results.jsonl").open(encoding="utf-8") as lines:
            # A killed run may leave its last line unfinished.
            results = [Result.from_json(json.loads(line)) for line in lines if line.endswith("\n")]
        files = sorted(path.glob("findings/*/finding.json"))
        explanations = [Explanation.from_json(json.loads(file.read_bytes())) for file in files]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"the report in {path} is damaged: {error}") from None
    return RunReport(run, results, {each.id: each for each in explanations})
