"""index.html: one file, with its data, style and script inside."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from kconform.checking.explain.explanation import Explanation
from kconform.core.finding import Kind
from kconform.core.paths import PACKAGE
from kconform.core.result import Result
from kconform.report.chart import chart, loss_chart
from kconform.report.extent import shortfalls
from kconform.report.fitness_text import fitness_lines
from kconform.report.issue_text import title
from kconform.report.reading import RunReport
from kconform.report.stacks import stack_name
from kconform.report.tally import STATES, column_order, state


class _Interned(dict[Any, int]):
    """Numbers each distinct value, which keeps 50,000 rows small."""

    def __missing__(self, key: Any) -> int:
        self[key] = len(self)
        return self[key]


@dataclass(frozen=True)
class _Card:
    """A cause, with the reproduction of the first stack that shows it."""

    explanation: Explanation
    #: For each stack, how many of its checks show it.
    checks: Counter[str]


def page(*reports: RunReport) -> str:
    """Render index.html from one report for each stack."""
    environment = Environment(
        loader=FileSystemLoader(PACKAGE / "report" / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals |= {"title": title, "chart_of": chart, "shortfalls": shortfalls}
    environment.globals |= {"loss_chart": loss_chart, "fitness_lines": fitness_lines}
    stacks = {stack_name(report.run): report for report in reports}
    results = [result for report in reports for result in report.results]
    cards = _cards(stacks)
    return environment.get_template("index.html").render(
        stacks=stacks,
        run=reports[0].run,
        packages=list(dict.fromkeys(name for each in reports for name in each.run["versions"])),
        checks=len(results),
        judged=any(result.verdict.status in ("pass", "fail") for result in results),
        unexplained=any(result.verdict.new and not any(result.causes) for result in results),
        cards=cards,
        measured=[result for result in results if result.verdict.fitness],
        new=sum(card.explanation.finding.known is None for card in cards),
        known={k: v for report in reports for k, v in report.run["known_issues"].items()},
        met=_by_stack(stacks, lambda result: (f.known for f in result.verdict.findings)),
        states=STATES,
        data=_data(stacks),
    )


def _by_stack(
    stacks: Mapping[str, RunReport], ids: Callable[[Result], Iterable[str | None]]
) -> dict[str | None, Counter[str]]:
    counts: dict[str | None, Counter[str]] = defaultdict(Counter)
    for name, report in stacks.items():
        for result in report.results:
            for each in set(ids(result)):
                counts[each][name] += 1
    return counts


def _cards(stacks: Mapping[str, RunReport]) -> list[_Card]:
    seen = _by_stack(stacks, lambda result: result.causes)
    first = {
        k: v for report in reversed(list(stacks.values())) for k, v in report.explanations.items()
    }
    ordered = sorted(first.values(), key=lambda each: (bool(each.finding.known), each.id))
    return [_Card(each, seen[each.id]) for each in ordered]


def _data(stacks: Mapping[str, RunReport]) -> dict[str, Any]:
    texts, lists = _Interned(), _Interned()
    places = column_order(result for report in stacks.values() for result in report.results)
    columns = {place: number for number, place in enumerate(places)}
    states = {name: number for number, name in enumerate(STATES)}
    rows = [
        [
            columns[result.route, result.device],
            texts[result.family],
            texts[result.case],
            *(states[state(result.verdict, aspect)] for aspect in (Kind.VALUES, Kind.NAMES)),
            lists[tuple(texts[op] for op in result.ops)],
            lists[tuple(texts[op] for op in result.suspects)],
            lists[tuple(texts[line] for line in _details(result))],
            lists[tuple(texts[cause] for cause in dict.fromkeys(result.causes) if cause)],
            stack,
        ]
        for stack, report in enumerate(stacks.values())
        for result in report.results
    ]
    return {
        "columns": places,
        "stacks": list(stacks),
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
    lines += [f"behind it, {f.kind}: known issue {f.known}" for f in verdict.behind]
    lines += [str(verdict.remedied)] * bool(verdict.remedied)
    return list(dict.fromkeys([*lines, *filter(None, [verdict.reason]), *verdict.notes]))
