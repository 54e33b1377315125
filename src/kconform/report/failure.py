"""A finding as text: the first lines of a bug report."""

from __future__ import annotations

import shlex
import textwrap
from collections.abc import Mapping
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
) -> str:
    lines = [
        f"{result.route}/{result.device}: {finding.kind} at {finding.stage}: {brief(finding)}"
        for finding in result.verdict.new
    ]
    lines += [f"  {note}" for note in result.verdict.notes]
    pairs = zip(result.verdict.findings, result.causes, strict=False)
    for cause in dict.fromkeys(cause for finding, cause in pairs if cause and not finding.known):
        explanation = explanations[cause]
        lines += ["", textwrap.indent(explanation.source.rstrip(), "    "), ""]
        lines += [f"  {line}" for line in conclusions(explanation, report_dir, versions)]
    return "\n".join(lines)


def conclusions(
    explanation: Explanation, report_dir: Path | None, versions: Mapping[str, str]
) -> list[str]:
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
