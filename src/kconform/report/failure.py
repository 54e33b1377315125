"""Words a failed check for the terminal, like the first lines of a bug report."""

from __future__ import annotations

import shlex
import textwrap
from collections.abc import Callable, Mapping
from pathlib import Path

from kconform.checking.explain.explanation import Explanation, Reproduction
from kconform.core.finding import BREAKDOWNS, Part
from kconform.core.result import Result
from kconform.report.error_text import brief


def describe(
    result: Result,
    explanations: Mapping[str, Explanation],
    report_dir: Path,
    versions: Mapping[str, str],
    own_source: Callable[[str], str],
) -> str:
    """Return the message of a failed test: its new findings, and the model and blame of each cause.

    `own_source` gives the result's own model for a cause that another check has explained.
    """
    lines = [
        f"{result.route}/{result.device}: {finding.kind} at {finding.stage}: {brief(finding)}"
        for finding in result.verdict.new
    ]
    lines += [f"  {note}" for note in result.verdict.notes]
    pairs = zip(result.verdict.findings, result.causes, strict=False)
    for cause in dict.fromkeys(cause for finding, cause in pairs if cause and not finding.known):
        explanation = explanations[cause]
        first = explanation.seen_in, explanation.route, explanation.device
        is_own = first == (result.case, result.route, result.device)
        source = explanation.source if is_own else own_source(cause)
        lines += ["", textwrap.indent(source.rstrip(), "    "), ""]
        if not is_own:
            lines.append("  the same cause was explained for {} on {}/{}:".format(*first))
        lines += [f"  {line}" for line in conclusions(explanation, report_dir, versions)]
    return "\n".join(lines)


def conclusions(
    explanation: Explanation, report_dir: Path | None, versions: Mapping[str, str]
) -> list[str]:
    """Return the lines that say where a fault lies, and which of the report's files show it."""
    lines = []
    if explanation.first_layer:
        lines.append(f"first diverging layer: {explanation.first_layer}")
    if blame := explanation.blame:
        owner = f"{blame.package} {versions.get(blame.package, '')}".strip()
        part = "" if blame.part is Part.UNDETERMINED else f", {owner}"
        lines.append(f"fault in: {blame.part.value}{part} ({blame.why})")
    lines += explanation.remarks
    if report_dir is None:
        return lines
    folder = report_dir / "findings" / explanation.id
    if explanation.script:
        state = "verified" if explanation.reproduction is Reproduction.VERIFIED else "not verified"
        lines.append(f"reproduce ({state}): python {shlex.quote(str(folder / 'repro.py'))}")
    elif explanation.source:
        lines.append(f"case: {folder / 'case.py'}")
    if explanation.log and explanation.finding.kind in BREAKDOWNS:
        lines.append(f"log: {folder / 'worker.log'}")
    return lines
