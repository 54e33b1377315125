"""The table and the lines that end a run on the terminal."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import pytest
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from kconform.checking.known.alternatives import Fix
from kconform.core.text import counting, printable
from kconform.report.reading import RunReport
from kconform.report.tally import WORDS, absences, route_table
from kconform.report.titles import title

_COLOURS = {
    "error": "bold red",
    "passed": "green",
    "new": "bold red",
    "new_wrong": "bold red",
    "wrong": "magenta",
}


def write_summary(
    terminal: pytest.TerminalReporter, report: RunReport, fixes: Collection[Fix]
) -> None:
    write = terminal.write_line
    verbose = terminal.verbosity > 0
    header, *rows = route_table(report.results, verbose)
    if rows:
        write(_drawn(header, rows, terminal.hasmarkup) + "\n")
    for line in _details(report) if verbose else _in_short(report):
        write(printable(line))
    for cause, explanation in sorted(report.explanations.items()):
        if not explanation.finding.known:
            write(f"new: {cause}: {title(explanation)}", red=True)
    for fix in sorted(fixes):
        write(printable(str(fix)), green=not fix.lacking, yellow=bool(fix.lacking))
    if differing := sum(result.verdict.evaluator_disagrees for result in report.results):
        line = f"the evaluator disagrees with Core ML in {differing} checks; see their notes"
        write(line, yellow=True)


def _drawn(header: Sequence[str], rows: Sequence[Sequence[str]], coloured: bool) -> str:
    styles = {WORDS[name]: colour for name, colour in _COLOURS.items()}
    # One word above the other keeps it within 80 columns.
    counts = (
        Column(words.replace(" ", "\n"), justify="right", style=styles.get(words, ""))
        for words in header[1:]
    )
    table = Table(header[0], *counts, box=None, padding=(0, 0, 0, 1), pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    text = io.StringIO()
    Console(file=text, width=200, force_terminal=coloured).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _known(report: RunReport) -> Counter[str]:
    """Count the checks that show each known issue."""
    each = ({f.known for f in result.verdict.findings} for result in report.results)
    return Counter(issue for issues in each for issue in issues if issue)


def _in_short(report: RunReport) -> Iterator[str]:
    if known := _known(report):
        yield f"faults that are not new: {counting(len(known), 'known issue')}; -v lists them"
    if absent := absences(report.results):
        yield f"not on this machine: {len(absent)} of the routes and devices; -v says why"


def _details(report: RunReport) -> Iterator[str]:
    for issue, checks in sorted(_known(report).items()):
        yield f"known: {issue}, in {counting(checks, 'check')}"
    for place, why in absences(report.results).items():
        yield f"{'/'.join(place)}: {why}"
