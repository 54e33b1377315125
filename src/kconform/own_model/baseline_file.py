"""Reads and writes the baseline of `check`. It is JSON, with a line for each finding."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from kconform.core.disk import write_whole
from kconform.core.errors import InputError
from kconform.core.finding import Kind
from kconform.own_model.baseline import Baseline, Mark, Names

FORMAT = 1
_MOST_BYTES = 4 * 2**20
_REWRITE = "--update-baseline writes it from this run"


class _Row(Struct, forbid_unknown_fields=True, omit_defaults=True):
    on: str
    kind: Kind
    cause: str
    layer: str = ""
    count: Annotated[int, Meta(ge=1)] = 1


class _File(Struct, forbid_unknown_fields=True):
    format: int
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    judged: Annotated[dict[str, Literal["values", "no values"]], Meta(min_length=1)]
    findings: list[_Row]


def read_baseline(path: Path) -> Baseline:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is over {_MOST_BYTES >> 20} MiB, so it is no baseline")
        data = json.loads(path.read_bytes())
        if isinstance(data, dict) and data.get("format", FORMAT) != FORMAT:
            raise InputError(f"{path} has format {data['format']!r}; this kconform reads {FORMAT}")
        file = msgspec.convert(data, _File)
    except OSError as error:
        raise InputError(f"cannot read the baseline {path}: {error.strerror}; {_REWRITE}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"the baseline {path} is damaged: {error}; {_REWRITE}") from None
    findings = Counter[Mark]()
    for row in file.findings:
        findings[Mark(row.on, row.kind.value, row.cause, row.layer)] += row.count
    return Baseline(Names(file.inputs, file.outputs), dict(file.judged), findings)


def require_model(path: Path, baseline: Baseline, names: Names) -> None:
    if baseline.names != names:
        raise InputError(
            f"the baseline {path} is for another model, {baseline.names}, and this one is {names}; "
            f"if the model's names have changed, {_REWRITE}"
        )


def write_baseline(path: Path, baseline: Baseline) -> None:
    def text(value: object) -> str:
        return json.dumps(msgspec.to_builtins(value), ensure_ascii=False)

    def block(lines: list[str]) -> str:
        return ",".join(f"\n    {line}" for line in lines) + ("\n  " if lines else "")

    judged = [f"{text(place)}: {text(how)}" for place, how in sorted(baseline.judged.items())]
    rows = [
        text(_Row(mark.place, Kind(mark.kind), mark.cause, mark.layer, count))
        for mark, count in sorted(baseline.findings.items())
    ]
    fields = {
        "format": str(FORMAT),
        "inputs": text(baseline.names.inputs),
        "outputs": text(baseline.names.outputs),
        "judged": f"{{{block(judged)}}}",
        "findings": f"[{block(rows)}]",
    }
    lines = ",\n".join(f'  "{name}": {value}' for name, value in fields.items())
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Write to a link's target, so that the link stays a link.
        write_whole(path.resolve(), f"{{\n{lines}\n}}\n")
    except OSError as error:
        raise InputError(f"cannot write the baseline {path}: {error.strerror}") from None
