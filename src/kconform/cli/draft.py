"""`kconform draft`: known-issue entries and witnesses for a report's new findings."""

from __future__ import annotations

import argparse
import json

from kconform.checking.drafting import drafts
from kconform.checking.toml_files import FORMAT
from kconform.core.errors import InputError
from kconform.report.reading import read_report


def run(options: argparse.Namespace) -> int:
    report, output = options.report, options.output
    read = read_report(report)
    if "stacks" in read.run:
        raise InputError(f"{report} merges several stacks; draft from the report of one")
    found = drafts(read.results, read.explanations, read.run["versions"])
    if not found:
        print(f"{report} has no new finding")
        return 0
    witnesses = output.with_name(f"{output.stem}_witnesses")
    for path in (output, witnesses):
        if path.exists():
            raise InputError(f"{path} exists and would be overwritten; choose another name")
    tables = []
    try:
        witnesses.mkdir(parents=True)
        for each in found:
            name = each.entry["id"].replace("-", "_") + ".py"
            (witnesses / name).write_text(each.witness, encoding="utf-8")
            entry = {**each.entry, "witness": f"{witnesses.name}/{name}"}
            tables.append("\n[[issue]]\n" + "".join(f"{_pair(*item)}\n" for item in entry.items()))
        output.write_text(f"format = {FORMAT}\n" + "".join(tables), encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from None
    waiting = sum(not each.entry["summary"] for each in found)
    entries = "1 entry" if len(found) == 1 else f"{len(found)} entries"
    print(f"{output}: {entries}, with witnesses in {witnesses}")
    if waiting:
        print(f"{waiting} are not clean refusals: confirm and narrow each, and give it a summary")
    return 0


def _pair(key: str, value: object) -> str:
    """Return one line of TOML, with tables inline as in the files that people edit."""
    if isinstance(value, dict):
        return f"{key} = {{ {', '.join(_pair(*item) for item in value.items())} }}"
    return f"{key} = {json.dumps(value, ensure_ascii=False)}"
