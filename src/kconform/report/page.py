"""Renders index.html, a single file with its data, style and script inside."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import msgspec
from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from kconform.backends import BACKENDS
from kconform.core.backend import split_route
from kconform.core.paths import PACKAGE
from kconform.core.text import counting
from kconform.remedies import REMEDIES
from kconform.remedies.prices import price_of
from kconform.report.advice import advice_on, export_offers
from kconform.report.causes import causes, sightings
from kconform.report.chart import error_chart, loss_chart, spelled
from kconform.report.error_text import brief
from kconform.report.extent import (
    is_own,
    known_issues_of,
    parts_of,
    selection_of,
    shortfalls,
    versions_of,
)
from kconform.report.fitness_text import fitness_lines, quantized_lines
from kconform.report.headline import headline
from kconform.report.listed_checks import ListedCheck, listed_checks
from kconform.report.matrix_data import matrix_data
from kconform.report.reading import RunReport
from kconform.report.route_list import route_list
from kconform.report.schema import WrittenFile
from kconform.report.stacks import stack_name
from kconform.report.tally import MARKS, WORDS, Place, absences, column_order, state, state_of
from kconform.report.titles import title
from kconform.routes import ROUTES
from kconform.toolchains import TOOLCHAINS

#: The functions that the templates call by name.
_HELPERS = (
    advice_on,
    brief,
    counting,
    error_chart,
    fitness_lines,
    loss_chart,
    quantized_lines,
    selection_of,
    shortfalls,
    spelled,
    title,
    versions_of,
)


@dataclass(frozen=True)
class _ExportedFile:
    """One file that `kconform export` was asked to write."""

    written: WrittenFile
    #: The check of the file, if the report tells which it is.
    check: ListedCheck | None

    @property
    def remedies(self) -> list[str]:
        """The remedies that the file has, each in words and with its price."""
        remedied = self.check and self.check.result.verdict.remedied
        if not remedied or self.written.size is None:
            return []
        extension = "." + self.written.name.rpartition(".")[2]
        return [
            f"{name}: {REMEDIES[name].summary} {price_of(name, [extension])}"
            if name in REMEDIES
            else name
            for name in remedied.remedies
        ]


@cache
def _template() -> Template:
    """Return the page's template. It is cached, since compiling takes longer than rendering."""
    environment = Environment(
        loader=FileSystemLoader(PACKAGE / "report" / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals |= {helper.__name__: helper for helper in _HELPERS}
    environment.globals |= {"marks": MARKS, "words": WORDS}
    return environment.get_template("index.html")


def page(*reports: RunReport) -> str:
    """Render index.html from one report for each stack."""
    stacks = {stack_name(report.run): report for report in reports}
    found = causes(stacks)
    checks = list(listed_checks(stacks, found))
    seen = sightings(checks)
    states = {
        name: state_of([*seen[f"finding-{name}"].in_own_model] or [cause.explanation.finding])
        for name, cause in found.items()
    }
    worst_first = sorted(found, key=lambda name: ([*MARKS].index(states[name]), name))
    known = known_issues_of(report.run for report in reports)
    summaries = {
        link: known[finding.known]["summary"]
        for link, where in seen.items()
        for finding in where.findings
        if finding.known in known
    }
    places = column_order(check.result for check in checks)
    backends = dict.fromkeys(split_route(route)[0] for route, _ in places)
    files = list(_files(stacks, checks))
    with_a_file = {each.check.accuracy for each in files if each.check and each.written.quantized}
    return _template().render(
        headline=headline(reports),
        stacks=stacks,
        run=reports[0].run,
        own=all(is_own(report.run) for report in reports),
        models=list(dict.fromkeys(check.result.case for check in checks if is_own(check.run))),
        packages=list(dict.fromkeys(name for each in reports for name in each.run["versions"])),
        places=places,
        backends={name: BACKENDS[name].title if name in BACKENDS else name for name in backends},
        counts=Counter(state(check.result.verdict) for check in checks),
        by_stack=Counter(check.stack for check in checks),
        absent=_absent(reports),
        not_run=sum(len(report.results) for report in reports) - len(checks),
        offers=[offer for report in reports for offer in export_offers(report)],
        causes={name: found[name] for name in worst_first},
        states=states,
        seen=seen,
        routes=route_list(checks),
        files=files,
        measured=[check for check in checks if check.accuracy not in {None, *with_a_file}],
        known=known,
        summaries=summaries,
        issues=sorted(_issue_ids(known, seen) - found.keys()),
        data=matrix_data(checks, list(stacks), summaries),
    )


def _issue_ids(known: Iterable[str], links: Iterable[str]) -> set[str]:
    """Return the known issues that the report describes, and those that it only names."""
    named = (link.removeprefix("known-") for link in links if link.startswith("known-"))
    return {*known, *named}


def _absent(reports: Sequence[RunReport]) -> dict[Place, str]:
    """Return the routes and devices that some stack lacks, each with the reason."""
    return {place: why for report in reports for place, why in absences(report.results).items()}


def _files(
    stacks: Mapping[str, RunReport], checks: Sequence[ListedCheck]
) -> Iterator[_ExportedFile]:
    for stack, report in stacks.items():
        for part in parts_of(report.run):
            for fields in part.get("files") or ():
                file = msgspec.convert(fields, WrittenFile)
                own = [each for each in checks if each.stack == stack and _wrote(each, file)]
                # In a merge of several models' exports, nothing tells whose file it is.
                yield _ExportedFile(
                    file, own[0] if len({c.result.case for c in own}) == 1 else None
                )


def _wrote(check: ListedCheck, file: WrittenFile) -> bool:
    """Return whether the check is that of an export to this file's format."""
    if file.route:
        return check.result.route == file.route
    route = ROUTES.get(check.result.route)
    export = TOOLCHAINS[route.toolchain].export if route and route.writes else None
    return export is not None and file.name.endswith(export.extension)
