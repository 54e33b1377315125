"""Reads known issues from TOML. docs/known-issues.md describes the format."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from packaging.specifiers import SpecifierSet

from kconform.checking.known.issue import KnownIssue
from kconform.checking.known.pins import ANY_PROCESSOR, PROCESSORS, Pins
from kconform.core.case import Case, load_case
from kconform.core.errors import InputError
from kconform.core.finding import BREAKDOWNS, Kind, Stage
from kconform.core.paths import KNOWN_ISSUES
from kconform.core.patterns import FactFilter, Pattern
from kconform.remedies import PREDICTIONS, REMEDIES
from kconform.toolchains import DEVICE_NAMES, PACKAGES
from kconform.toolchains.routes import ROUTES, select_routes

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FORMAT = 1
MOST_BYTES = 4 * 2**20
_REQUIRED = {"id", "summary", "routes", "versions", "kind", "stage", "witness"}
_WORDS = ("id", "summary", "witness", "detail", "workaround", "upstream", "processors")
_OPTIONAL = {"detail", "model", "op", "when", "after", "cases", "workaround", "upstream"}
_OPTIONAL |= {"devices", "processors", "trace", "remedy", "prediction", "gives", "instead"}
_OPTIONAL |= {"precaution", "seldom"}
_TOML_TYPES: dict[type, str] = {
    str: "a string",
    dict: "a table",
    list: "an array",
    bool: "true or false",
}

T = TypeVar("T")


def load_known_issues(extra: Iterable[Path] = ()) -> list[KnownIssue]:
    """The issues that come with kconform, then those in the given files."""
    issues: dict[str, KnownIssue] = {}
    for path in (*sorted(KNOWN_ISSUES.glob("*.toml")), *extra):
        for issue in read_file(path):
            if issues.setdefault(issue.id, issue) is not issue:
                raise InputError(f"{path}: the id {issue.id!r} is already taken")
    return list(issues.values())


def read_file(path: Path) -> list[KnownIssue]:
    try:
        with path.open("rb") as file:
            if len(content := file.read(MOST_BYTES + 1)) > MOST_BYTES:
                raise InputError(
                    f"{path} is over {MOST_BYTES >> 20} MiB, the limit for known issues"
                )
        data = tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    if data.get("format") != FORMAT:
        raise InputError(
            f"{path}: this kconform reads `format = {FORMAT}`, "
            f"and the file has {data.get('format', 'no format line')!r}"
        )
    entries = data.get("issue", [])
    if set(data) - {"format", "issue"} or not isinstance(entries, list):
        raise InputError(f"{path}: put each entry under an [[issue]] header")
    issues = []
    for number, entry in enumerate(entries, 1):
        try:
            issues.append(_issue(_typed(entry, dict, "an entry"), path.parent))
        except (ValueError, re.error, InputError) as error:
            label = entry.get("id", number) if isinstance(entry, dict) else number
            raise InputError(f"{path}, entry {label}: {error}") from None
    return issues


def _issue(entry: dict[str, Any], folder: Path) -> KnownIssue:
    _check_keys(entry, _REQUIRED, _OPTIONAL)
    text = {key: _typed(entry[key], str, key) for key in _WORDS if key in entry}
    if blank := [key for key, value in text.items() if not value.strip()]:
        raise ValueError(f"{blank[0]} is empty")
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", text["id"], re.ASCII):
        raise ValueError("an id names a folder, so keep to letters, digits, '.', '_' and '-'")
    issue = KnownIssue(
        id=text["id"],
        summary=text["summary"],
        routes=tuple(route.name for route in select_routes(_strings(entry["routes"], "routes"))),
        versions=_versions(_typed(entry["versions"], dict, "versions")),
        kinds=tuple(Kind(_choice(k, Kind, "kind")) for k in _strings(entry["kind"], "kind")),
        stages=tuple(Stage(_choice(s, Stage, "stage")) for s in _strings(entry["stage"], "stage")),
        witness=load_case(folder / text["witness"]),
        detail=re.compile(text["detail"]) if "detail" in text else None,
        model=_conditions(entry.get("model", {}), "model"),
        trace=_pattern(entry, "trace"),
        operator=_pattern(entry, "op"),
        remedy=_named(entry, "remedy", REMEDIES),
        precaution=_typed(entry.get("precaution", False), bool, "precaution"),
        seldom=_typed(entry.get("seldom", False), bool, "seldom"),
        prediction=_named(entry, "prediction", PREDICTIONS),
        gives=_pins(entry.get("gives", {})),
        cases=_cases(entry["cases"], folder) if "cases" in entry else (),
        workaround=text.get("workaround"),
        instead=_named(entry, "instead", ROUTES),
        upstream=text.get("upstream"),
        devices=_devices(entry["devices"]) if "devices" in entry else (),
        processors=text.get("processors"),
    )
    _check_narrow(issue, entry)
    return issue


def _check_narrow(issue: KnownIssue, entry: Mapping[str, Any]) -> None:
    pattern = issue.trace or issue.operator
    if issue.operator and (issue.trace or issue.remedy):
        raise ValueError("`op` names Keras operators, so it goes with neither `trace` nor `remedy`")
    if pattern is None and ("when" in entry or "after" in entry):
        raise ValueError("`when` and `after` need an `op` or a `trace`")
    if issue.precaution and not (issue.trace and issue.remedy):
        raise ValueError("`precaution` needs a `trace` and a `remedy`")
    if issue.prediction and not issue.trace:
        raise ValueError("`prediction` needs a `trace`")
    if issue.detail is None and (pattern is None or BREAKDOWNS.intersection(issue.kinds)):
        raise ValueError("give `detail`, a regular expression for the observed signature")
    if issue.detail is not None and issue.detail.search(""):
        raise ValueError("`detail` matches even an empty message; give the observed signature")
    if Kind.VALUES in issue.kinds and pattern is None and not issue.model:
        raise ValueError(
            "wrong values need an `op` or a `model` or a `trace`, or the entry excuses them all"
        )


def _check_keys(table: Mapping[str, Any], required: set[str], optional: set[str]) -> None:
    if unknown := sorted(set(table) - required - optional):
        choices = ", ".join(sorted(required | optional))
        raise ValueError(f"unknown key {unknown[0]!r}; choose from {choices}")
    if missing := sorted(required - set(table)):
        raise ValueError(f"missing {', '.join(missing)}")


def _typed(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        raise ValueError(f"{what} must be {_TOML_TYPES[kind]}, not {value!r}")
    return value


def _choice(value: str, choices: Iterable[str], what: str) -> str:
    if value not in list(choices):
        raise ValueError(f"unknown {what} {value!r}; choose from {', '.join(choices)}")
    return value


def _strings(value: object, what: str) -> tuple[str, ...]:
    values = [value] if isinstance(value, str) else _typed(value, list, what)
    if not values:
        raise ValueError(f"{what} is empty")
    return tuple(_typed(item, str, f"each of {what}") for item in values)


def _devices(value: object) -> tuple[str, ...]:
    return tuple(_choice(name, DEVICE_NAMES, "device") for name in _strings(value, "devices"))


def _cases(value: object, folder: Path) -> tuple[Case, ...]:
    return tuple(load_case(folder / name) for name in _strings(value, "cases"))


def _versions(table: Mapping[str, object]) -> dict[str, SpecifierSet]:
    if not table:
        raise ValueError('versions is empty; give a range such as { tf2onnx = ">=1.17" }')
    return {
        _choice(package, PACKAGES, "package"): SpecifierSet(_typed(wanted, str, package))
        for package, wanted in table.items()
    }


def _pattern(table: Mapping[str, Any], key: str) -> Pattern | None:
    if key not in table:
        return None
    if "after" in table:
        _check_keys(_typed(table["after"], dict, "after"), {key}, {"when"})
    when = table.get("when", {})
    alternatives = when if isinstance(when, list) and when else [when]
    return Pattern(
        _strings(table[key], key),
        tuple(_conditions(each, "when") for each in alternatives),
        _pattern(table.get("after", {}), key),
    )


def _named(entry: Mapping[str, Any], key: str, choices: Iterable[str]) -> str | None:
    return _choice(_typed(entry[key], str, key), choices, key) if key in entry else None


def _pins(value: object) -> Pins:
    if not isinstance(value, dict):
        return {ANY_PROCESSOR: _answers(value)}
    return {_choice(name, PROCESSORS, "processor"): _answers(each) for name, each in value.items()}


def _answers(value: object) -> tuple[tuple[float, ...], ...]:
    items = _typed(value, list, "gives")
    answers = items if items and all(isinstance(each, list) for each in items) else [items]
    if not all(each and all(isinstance(n, (int, float)) for n in each) for each in answers):
        raise ValueError("gives must be a list of numbers, or a list of such lists")
    return tuple(map(tuple, answers))


def _conditions(table: object, what: str) -> FactFilter:
    conditions = {}
    for name, value in _typed(table, dict, what).items():
        values = tuple(value) if isinstance(value, list) else (value,)
        if not values or not all(isinstance(item, (str, int, float)) for item in values):
            raise ValueError(
                f"{what}.{name} must be a string, number or boolean, or a list of them"
            )
        conditions[name] = values
    return tuple(conditions.items())
