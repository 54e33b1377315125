"""The Markdown summary that GitHub Actions shows for a step."""

from __future__ import annotations

import os
from pathlib import Path

from kconform.core.text import escaped
from kconform.report.extent import out_of_time
from kconform.report.issue_text import title
from kconform.report.reading import RunReport
from kconform.report.tally import OUTCOMES, Tally

#: GitHub drops a summary of over 1 MiB.
_MOST_FINDINGS = 100


def markdown(report: RunReport) -> str:
    tally = Tally()
    for result in report.results:
        tally.add(result)
    new = [each for each in report.explanations.values() if each.finding.known is None]
    state = f"{len(new)} new finding" + "s" * (len(new) > 1) if new else "no new finding"
    state = state if tally.judged else "nothing was judged"
    lines = [f"## kconform: {state}" + " (incomplete)" * (not report.run["complete"]), ""]
    gap = " The run stopped at its time budget." * out_of_time(report.run)
    lines += [f"{len(report.results)} checks, seed {report.run['seed']}.{gap}", ""]
    if new:
        lines += ["| Finding | What | Detail | Fault in |", "|---|---|---|---|"]
        for each in new[:_MOST_FINDINGS]:
            part = f"{each.blame.part.value}, {each.blame.package}" if each.blame else ""
            cells = (each.id, title(each), each.finding.detail[:200], part)
            lines.append(f"| {' | '.join(map(escaped, cells))} |")
        lines += [f"\nThe other {len(new) - _MOST_FINDINGS} are in index.html."] * (
            len(new) > _MOST_FINDINGS
        )
    lines += ["", f"Each cell: {'/'.join(OUTCOMES)}."]
    for header, *rows in tally.grids():
        lines += ["", f"| {' | '.join(map(str, header))} |", "|---" * len(header) + "|"]
        lines += [f"| {' | '.join(escaped(str(cell)) for cell in row)} |" for row in rows]
    return "\n".join(lines) + "\n\n"


def append_step_summary(text: str) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(path).open("a", encoding="utf-8", errors="replace") as file:
            file.write(text)
