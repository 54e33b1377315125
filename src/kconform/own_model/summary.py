"""The Markdown summary that GitHub Actions shows for a `kconform check`."""

from __future__ import annotations

from pathlib import Path

from kconform.core.result import Status
from kconform.core.text import escaped
from kconform.own_model.baseline import marks_of
from kconform.own_model.model_check import ModelCheck
from kconform.own_model.progress import in_words
from kconform.own_model.terminal import baseline_verdict

_WORDS = {Status.PASS: "conforms", Status.FAIL: "does not conform"}


def markdown(checked: ModelCheck) -> str:
    """Return the verdicts and the findings' causes. It has none of the model's values."""
    if comparison := checked.comparison:
        verdict = baseline_verdict(checked)
        lists = {"Not in the baseline": comparison.failures, "Fixed": [*map(str, comparison.fixed)]}
    else:
        verdict = _WORDS.get(checked.status, "nothing could be judged")
        marks = {mark for result in checked.results for mark in marks_of(result)}
        lists = {"Findings": [str(mark) for mark in sorted(marks)]}
    lines = [
        f"## kconform check {escaped(Path(checked.request.model).name)}: {escaped(verdict)}",
        "",
    ]
    for heading, items in lists.items():
        if items:
            lines += [f"### {heading}", "", *(f"- {escaped(item)}" for item in items), ""]
    lines += ["| Route | Verdict |", "|---|---|"]
    lines += [
        f"| {escaped(f'{result.route}/{result.device}')} | {in_words(result.verdict)} |"
        for result in checked.results
    ]
    return "\n".join(lines) + "\n\n"
