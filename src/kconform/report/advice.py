"""Works out what a user can do about a fault: the export that avoids it, and at what price."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kconform.backends import BACKENDS
from kconform.core.backend import DEFAULT_BACKEND
from kconform.core.finding import LABELS, Kind
from kconform.core.result import Result, Status
from kconform.core.route import Route
from kconform.core.toolchain import Export
from kconform.remedies.prices import price_of
from kconform.report.causes import Sightings
from kconform.report.extent import Run, is_own, parts_of
from kconform.report.listed_checks import ListedCheck
from kconform.report.reading import RunReport
from kconform.report.schema import Exportable, exportable_of, remedy_name
from kconform.routes import ROUTES
from kconform.toolchains import FOR_EXPORT, TOOLCHAINS

#: What run.json records of a known issue. It is empty for a new fault.
Words = Mapping[str, Any]

_EXPORTS = {name: each.export for name, each in TOOLCHAINS.items() if each.export}
_NO_REMEDY = "No remedy is known."


@dataclass(frozen=True)
class Advice:
    #: What to do, or that nothing is known to help.
    step: str
    command: str | None = None
    #: Whether the command says MODEL, since the report does not know the user's file.
    generic: bool = False
    price: str | None = None


@dataclass(frozen=True)
class ExportOffer:
    """The export that a check of a model has found to be possible."""

    command: str
    #: The extensions of the formats that failed, and that the command leaves out.
    left_out: Sequence[str] = ()


def export_offers(report: RunReport) -> Iterator[ExportOffer]:
    """Yield the export command of each model that was checked, if any format is within reach."""
    parts = parts_of(report.run)
    failed = [result for result in report.results if result.verdict.findings]
    # The results of a merged report do not say which of its runs they came from.
    spoiled = _extensions(failed) if len(parts) == 1 else []
    for exportable in filter(None, map(exportable_of, parts)):
        left_out = [each for each in spoiled if each not in exportable.extensions]
        yield ExportOffer(exportable.command, left_out)


def advice_on(words: Words, seen: Sightings) -> Advice:
    """Return what to do about one cause. A user's own model counts before the suite's."""
    checks = [check for check in seen.checks if is_own(check.run)] or seen.checks
    exportable = [check for check in checks if _export_for(check.result)]
    if not exportable:
        return Advice(_without_an_export(words, checks))
    results = [check.result for check in exportable]
    step = _how_an_export_helps(words, seen, results)
    if step is None:
        return Advice(_NO_REMEDY)
    run = exportable[0].run
    recorded = _recorded_export(run, results)
    if is_own(run) and not recorded:
        obstacles = [_obstacle(result, run["known_issues"]) for result in results]
        if all(obstacles):
            return Advice(f"`kconform export` is not enough for this model: {obstacles[0]}.")
    command = recorded.command if recorded else _generic_command(results)
    if caveat := _device_caveat(results, command):
        step += f" {caveat}"
    return Advice(step, command, generic=not recorded, price=_price(words, results))


def _export_for(result: Result) -> Export | None:
    """Return how `kconform export` writes the format of this result, unless it was an export."""
    route = ROUTES.get(result.route)
    return _EXPORTS.get(route.toolchain) if route and not route.writes else None


def _extensions(results: Sequence[Result]) -> list[str]:
    exports = filter(None, map(_export_for, results))
    return list(dict.fromkeys(export.extension for export in exports))


def _without_an_export(words: Words, checks: Sequence[ListedCheck]) -> str:
    """Return the step for a fault that showed on no route which an export could replace."""
    if not words.get("remedy"):
        return _NO_REMEDY
    routes = [ROUTES.get(check.result.route) for check in checks]
    if any(route and route.writes for route in routes):
        return f"`kconform export` has a remedy, which was not enough here. {words['remedy']}"
    formats = ", ".join(export.extension for export in _EXPORTS.values())
    return (
        f"None for this route, since `kconform export` writes only {formats}. "
        f"You can make the same change in your model. {words['remedy']}"
    )


def _how_an_export_helps(words: Words, seen: Sightings, results: Sequence[Result]) -> str | None:
    if words.get("remedy"):
        return f"Run `kconform export`, which rewrites the model to avoid this. {words['remedy']}"
    if all(finding.kind in LABELS for finding in seen.findings):
        return "Run `kconform export`, which keeps the model's names."
    if not any(BACKENDS[ROUTES[result.route].backend].traces for result in results):
        return (
            "No remedy is known for this exporter. Try `kconform export`, which converts through "
            "TensorFlow instead if the model gives the same values there."
        )
    if words and "remedy" not in words:
        return "This report does not record whether a remedy is known. Try `kconform export`."
    return None


def _recorded_export(run: Run, results: Sequence[Result]) -> Exportable | None:
    """Return the export that a check recorded, if it writes a format of these results."""
    recorded = exportable_of(run)
    if recorded and set(recorded.extensions).intersection(_extensions(results)):
        return recorded
    return None


def _obstacle(result: Result, known: Mapping[str, Words]) -> str | None:
    """Return why the remedies do not make this result conform, or None if they may."""
    if not BACKENDS[ROUTES[result.route].backend].traces:
        return None
    verdict = result.verdict
    for finding in (*verdict.findings, *verdict.behind):
        if finding.kind in LABELS:
            continue
        if finding.known is None:
            return "it also has a new fault on this route"
        words = known.get(finding.known, {})
        if "remedy" in words and not words["remedy"]:
            return f"it also meets {finding.known}, for which no remedy is known"
    if verdict.remedied and verdict.remedied.aspects.get(Kind.VALUES) is not Status.PASS:
        return str(verdict.remedied)
    return None


def _generic_command(results: Sequence[Result]) -> str:
    """Return the export command for any model with this fault, in the plainest form that has it."""

    def plainness(route: Route) -> tuple[bool, bool]:
        return route.backend != DEFAULT_BACKEND, route.quantize is not None

    plainest = min((ROUTES[result.route] for result in results), key=plainness)
    backend, mode = plainest.backend, plainest.quantize
    alike = [
        result
        for result in results
        if (ROUTES[result.route].backend, ROUTES[result.route].quantize) == (backend, mode)
    ]
    words = ["kconform export MODEL", *(f"model{extension}" for extension in _extensions(alike))]
    if backend != DEFAULT_BACKEND:
        words.append(f"--backend {backend}")
    if mode:
        words.append(f"--quantize {mode}")
    if mode not in (None, "fp16"):
        words.append("--inputs SAMPLES")
    for device in FOR_EXPORT:
        if all(result.device == device for result in alike):
            words.append(f"--device {device}")
    return " ".join(words)


def _device_caveat(results: Sequence[Result], command: str) -> str | None:
    """Return a warning if the fault showed only on devices that the export does not run on."""
    usual: list[str] = []
    for result in results:
        devices = _EXPORTS[ROUTES[result.route].toolchain].devices
        if result.device in devices or f"--device {result.device}" in command:
            return None
        usual += devices
    seen = " and ".join(dict.fromkeys(result.device for result in results))
    return (
        f"It showed only on {seen}, though. The export judges its file on "
        f"{' or '.join(dict.fromkeys(usual))}, and avoids only the faults that apply there."
    )


def _price(words: Words, results: Sequence[Result]) -> str | None:
    name = remedy_name(words)
    if name is None:
        return None
    return price_of(name, _extensions(results)) or "A few more ops. No other cost is known."
