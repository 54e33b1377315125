"""The counts, tables and lines that end a run on the terminal."""

from __future__ import annotations

import io
from collections.abc import Collection

import pytest
from rich.console import Console
from rich.table import Table

from kconform.core.result import DISAGREEMENT
from kconform.report.issue_text import title
from kconform.report.reading import RunReport
from kconform.report.tally import OUTCOMES, Tally


def write_summary(
    terminal: pytest.TerminalReporter, report: RunReport, fixed: Collection[str]
) -> None:
    write, tally = terminal.write_line, Tally()
    for result in report.results:
        tally.add(result)
    write("each cell: " + "/".join(OUTCOMES))
    for header, *rows in tally.grids() if report.results else ():
        table, text = Table(*map(str, header), box=None, pad_edge=False), io.StringIO()
        for row in rows:
            table.add_row(*row)
        Console(file=text, width=200, force_terminal=terminal.hasmarkup).print(table)
        write("\n" + "\n".join(line.rstrip() for line in text.getvalue().splitlines()))
    write("")
    for cause, explanation in sorted(report.explanations.items()):
        if not explanation.finding.known:
            write(f"new: {cause}: {title(explanation)}", red=True)
    for each in sorted(fixed):
        write(f"fixed: {each}", green=True)
    notes = (result.verdict.notes for result in report.results)
    if differing := sum(any(note.startswith(DISAGREEMENT) for note in each) for each in notes):
        write(f"{DISAGREEMENT} in {differing} checks; see their notes", yellow=True)
