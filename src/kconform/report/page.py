"""index.html: one file, with its data, style and script inside."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from kconform.layout import PACKAGE
from kconform.report.chart import chart
from kconform.report.directory import Report
from kconform.report.issue_text import title
from kconform.report.tally import STATES, column_order, state
from kconform.results import Kind, Result


class _Interned(dict[Any, int]):
    """Numbers each distinct value, which keeps 50,000 rows small."""

    def __missing__(self, key: Any) -> int:
        self[key] = len(self)
        return self[key]


def page(report: Report) -> str:
    environment = Environment(
        loader=FileSystemLoader(PACKAGE / "report" / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    results, explanations = report.results, report.explanations
    seen = Counter(cause for result in results for cause in set(result.causes))
    findings = sorted(explanations.values(), key=lambda each: (bool(each.finding.known), each.id))
    met = Counter(k for r in results for k in {finding.known for finding in r.verdict.findings})
    return environment.get_template("index.html").render(
        run=report.run,
        checks=len(results),
        judged=any(result.verdict.status in ("pass", "fail") for result in results),
        unexplained=any(result.verdict.new and not any(result.causes) for result in results),
        findings=[(each, title(each), seen[each.id], chart(each.layers)) for each in findings],
        new=sum(each.finding.known is None for each in findings),
        known=report.run["known_issues"],
        met=met,
        states=STATES,
        data=_data(results),
    )


def _data(results: Sequence[Result]) -> dict[str, Any]:
    texts, lists = _Interned(), _Interned()
    places = column_order(results)
    columns = {place: number for number, place in enumerate(places)}
    rows = [
        [
            columns[result.route, result.device],
            texts[result.family],
            texts[result.case],
            *(list(STATES).index(state(result.verdict, a)) for a in (Kind.VALUES, Kind.NAMES)),
            lists[tuple(texts[op] for op in result.ops)],
            lists[tuple(texts[op] for op in result.suspects)],
            lists[tuple(texts[line] for line in _details(result))],
            lists[tuple(texts[cause] for cause in dict.fromkeys(result.causes) if cause)],
        ]
        for result in results
    ]
    return {
        "columns": places,
        "states": list(STATES.items()),
        "texts": list(texts),
        "lists": list(lists),
        "rows": rows,
    }


def _details(result: Result) -> list[str]:
    verdict = result.verdict
    lines = [
        f"{f.kind}: known issue {f.known}"
        if f.known
        else f"{f.kind} at {f.stage}: {f.detail[:300]}"
        for f in verdict.findings
    ]
    return list(dict.fromkeys([*lines, *filter(None, [verdict.reason]), *verdict.notes]))
