"""Writes the Markdown summary that GitHub Actions shows for a step."""

from __future__ import annotations

import os
from pathlib import Path

from kconform.core.errors import InputError
from kconform.core.text import escaped
from kconform.report.error_text import brief
from kconform.report.extent import selection_of, shortfalls
from kconform.report.headline import headline
from kconform.report.reading import RunReport
from kconform.report.tally import present, route_table
from kconform.report.titles import title

#: GitHub drops a summary of over 1 MiB.
_MOST_FINDINGS = 100


def markdown(report: RunReport) -> str:
    run = report.run
    new = [each for each in report.explanations.values() if each.finding.known is None]
    gaps = shortfalls(run)
    if selection := selection_of(run):
        gaps.append(f"kept to {selection}")
    gap = f" The run {escaped(' and '.join(gaps))}." if gaps else ""
    lines = [f"## kconform: {headline([report]).text}", ""]
    ran = len(present(report.results))
    absent = len(report.results) - ran
    more = f" ({absent} more on absent routes and devices)" if absent else ""
    lines += [f"{ran} checks{more}, seed {run['seed']}.{gap}", ""]
    if new:
        lines += ["| Finding | What | Detail | Fault in |", "|---|---|---|---|"]
        for each in new[:_MOST_FINDINGS]:
            part = f"{each.blame.part.value}, {each.blame.package}" if each.blame else ""
            cells = (each.id, title(each), brief(each.finding)[:300], part)
            lines.append(f"| {' | '.join(map(escaped, cells))} |")
        if len(new) > _MOST_FINDINGS:
            lines.append(f"\nThe other {len(new) - _MOST_FINDINGS} are in index.html.")
    header, *rows = route_table(report.results)
    lines += ["", f"| {' | '.join(header)} |", "|---" * len(header) + "|"]
    lines += [f"| {' | '.join(map(escaped, row))} |" for row in rows]
    return "\n".join(lines) + "\n\n"


def append_step_summary(text: str) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(path).open("a", encoding="utf-8", errors="replace") as file:
                file.write(text)
        except OSError as error:
            raise InputError(f"cannot write to GITHUB_STEP_SUMMARY: {error.strerror}") from None
