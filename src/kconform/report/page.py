"""index.html: one file, with its data, style and script inside."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import msgspec
from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from kconform.core.finding import Finding, Kind
from kconform.core.paths import PACKAGE
from kconform.core.result import Result
from kconform.core.text import counting
from kconform.report.causes import causes, causes_of, is_own
from kconform.report.chart import chart, loss_chart, spelled
from kconform.report.error_text import brief
from kconform.report.extent import selection_of, shortfalls, versions_of
from kconform.report.fitness_text import fitness_lines, quantized_lines
from kconform.report.headline import headline
from kconform.report.issue_text import title
from kconform.report.reading import RunReport
from kconform.report.schema import WrittenFile
from kconform.report.stacks import stack_name
from kconform.report.tally import MARKS, WORDS, Place, absences, column_order, state, state_of

_SEVERAL, _NONE = "(several operators)", "(no operator)"


class _Interned(dict[Any, int]):
    """Numbers each distinct value, which keeps 50,000 rows small."""

    def __missing__(self, key: Any) -> int:
        self[key] = len(self)
        return self[key]


@dataclass(frozen=True)
class _Check:
    result: Result
    stack: int
    #: Each finding, with the id of the element on the page that explains it.
    links: Sequence[tuple[Finding, str]]


@dataclass(frozen=True)
class _ExportedFile:
    """One OUT of an export. Only a quantized one has a result."""

    written: WrittenFile
    result: Result | None


@dataclass
class _Route:
    """What one route and device did."""

    counts: Counter[str] = field(default_factory=Counter)
    #: For each state: the elements that explain its findings, and in how many checks.
    faults: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    results: list[Result] = field(default_factory=list)


@cache
def _template() -> Template:
    """Compiling it takes longer than drawing a small page."""
    environment = Environment(
        loader=FileSystemLoader(PACKAGE / "report" / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    helpers = brief, chart, counting, fitness_lines, loss_chart, selection_of, shortfalls, spelled
    environment.globals |= {each.__name__: each for each in (*helpers, quantized_lines, title)}
    environment.globals |= {"marks": MARKS, "words": WORDS, "versions_of": versions_of}
    return environment.get_template("index.html")


def page(*reports: RunReport) -> str:
    """Render index.html from one report for each stack."""
    stacks = {stack_name(report.run): report for report in reports}
    results = [result for report in reports for result in report.results]
    found, absent = causes(stacks), absences(results)
    checks = [c for c in _checks(reports, found) if (c.result.route, c.result.device) not in absent]
    return _template().render(
        headline=headline(reports),
        stacks=stacks,
        run=reports[0].run,
        own=all(is_own(report.run) for report in reports),
        packages=list(dict.fromkeys(name for each in reports for name in each.run["versions"])),
        total=len(results),
        absent=absent,
        not_run=len(results) - len(checks),
        causes=found,
        routes=_routes(checks),
        files=(files := list(_files(reports[0]))),
        measured=[
            r for r in results if r.verdict.fitness and all(f.result is not r for f in files)
        ],
        known={k: v for report in reports for k, v in report.run["known_issues"].items()},
        met=_met(checks, list(stacks)),
        data=_data(checks, list(stacks)),
    )


def _files(report: RunReport) -> Iterator[_ExportedFile]:
    for fields in report.run.get("files") or ():
        file = msgspec.convert(fields, WrittenFile)
        yield _ExportedFile(file, next((r for r in report.results if r.route == file.route), None))


def _checks(reports: Sequence[RunReport], explained: Container[str]) -> Iterator[_Check]:
    for stack, report in enumerate(reports):
        own, known = is_own(report.run), report.run["known_issues"]
        for result in report.results:
            ids = {finding: f"finding-{cause}" for finding, cause in causes_of(result, own)}
            for finding in (*result.verdict.findings, *result.verdict.behind):
                if finding.known in explained:
                    ids.setdefault(finding, f"finding-{finding.known}")
                elif finding.known in known:
                    ids.setdefault(finding, f"known-{finding.known}")
            yield _Check(result, stack, list(ids.items()))


def _routes(checks: Sequence[_Check]) -> dict[Place, _Route]:
    routes = {place: _Route() for place in column_order(check.result for check in checks)}
    for check in checks:
        route = routes[check.result.route, check.result.device]
        route.counts[state(check.result.verdict)] += 1
        route.results.append(check.result)
        for name, link in {(state_of([finding]), link) for finding, link in check.links}:
            route.faults[name][link] += 1
    return routes


def _met(checks: Sequence[_Check], stacks: Sequence[str]) -> dict[str | None, Counter[str]]:
    """For each known issue: how many checks of each stack show it."""
    counts: dict[str | None, Counter[str]] = defaultdict(Counter)
    for check in checks:
        for issue in {finding.known for finding, _ in check.links}:
            counts[issue][stacks[check.stack]] += 1
    return counts


def _data(checks: Sequence[_Check], stacks: Sequence[str]) -> Mapping[str, Any]:
    texts, lists = _Interned(), _Interned()
    places = column_order(check.result for check in checks)
    columns = {place: number for number, place in enumerate(places)}
    states = {name: number for number, name in enumerate(MARKS)}
    rows = [
        [
            columns[result.route, result.device],
            *(texts[label] for label in (result.family, _operator(result), result.case)),
            *(states[state(result.verdict, aspect)] for aspect in (None, Kind.VALUES, Kind.NAMES)),
            lists[tuple(texts[op] for op in result.ops)],
            lists[tuple(texts[line] for line in _details(result))],
            lists[tuple(dict.fromkeys(texts[link] for _, link in check.links))],
            check.stack,
        ]
        for check in checks
        for result in [check.result]
    ]
    return {
        "columns": places,
        "stacks": stacks,
        "states": [[name, MARKS[name], WORDS[name]] for name in MARKS],
        "texts": list(texts),
        "lists": list(lists),
        "rows": rows,
    }


def _operator(result: Result) -> str:
    """The one row of the operator view that a check is in."""
    ops = result.suspects if len(result.suspects) == 1 else result.ops
    return ops[0] if len(ops) == 1 else _SEVERAL if ops else _NONE


def _details(result: Result) -> list[str]:
    verdict = result.verdict
    lines = [f"{f.kind} at {f.stage}: {brief(f)[:300]}" for f in verdict.findings]
    lines += [f"behind that, {f.kind} at {f.stage}: {brief(f)[:300]}" for f in verdict.behind]
    if verdict.remedied:
        lines.append(str(verdict.remedied))
    if verdict.reason:
        lines.append(verdict.reason.text)
    return list(dict.fromkeys([*lines, *verdict.notes]))
