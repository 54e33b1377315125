"""Renders a diff as text, Markdown and JSON."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from kconform.core.text import counting, escaped, printable
from kconform.diff.changes import Category, Change
from kconform.diff.comparison import Diff, Pair, StackDiff

FORMAT = 1
#: Without --all: the most groups shown under one heading, and the most names in one list.
MOST_GROUPS, MOST_NAMES = 25, 4
_MOST_DETAIL = 200
_HEADINGS = {
    Category.BROKEN: "Newly broken",
    Category.VANISHED: "Vanished or no longer judged",
    Category.FIXED: "Fixed",
    Category.RENAMED: "Renamed",
    Category.DRIFTED: "Drifted",
    Category.CHANGED: "Still failing, in another way",
    Category.ADDED: "Added or now judged",
}


@dataclass(frozen=True)
class _Group:
    """Checks that changed in the same way."""

    what: str
    places: str
    cases: str
    detail: str


@dataclass(frozen=True)
class _Section:
    heading: str
    groups: list[_Group]
    rest: str


def headline(diff: Diff) -> str:
    counts = Counter(each.category for each in diff.changes)
    listed = ", ".join(f"{counts[c]:,} {c.value}" for c in Category if counts[c])
    verdict = counting(diff.regressions, "regression") if diff.regressions else "no regression"
    words = f"{verdict} ({listed})" if listed else "no change"
    return f"{words}, but the comparison is partial" if diff.partial else words


def as_json(diff: Diff) -> str:
    def pairs(values: dict[str, Pair]) -> dict[str, dict[str, object]]:
        return {name: {"old": old, "new": new} for name, (old, new) in values.items()}

    stacks = [
        {
            **{k: v for k, v in vars(stack).items() if k != "changes"},
            "not_compared": {" ".join(key): n for key, n in stack.not_compared.items()},
            "versions": pairs(stack.versions),
            "settings": pairs(stack.settings),
            **{c.value: [x.to_json() for x in stack.changes if x.category is c] for c in Category},
        }
        for stack in diff.stacks
    ]
    document = {"format": FORMAT, "regressions": diff.regressions, "partial": diff.partial}
    return json.dumps({**document, "stacks": stacks}, indent=2) + "\n"


def as_text(diff: Diff, everything: bool = False) -> str:
    lines = []
    for stack in diff.stacks:
        lines.append(f"== {_title(stack)}")
        lines += [f"{name}: {old} -> {new}" for name, old, new in _differences(stack)]
        lines += _notes(stack, everything)
        for section in _sections(stack, everything):
            lines += ["", section.heading]
            for group in section.groups:
                lines += [f"  {group.what}", f"    on {group.places}", f"    in {group.cases}"]
                if group.detail:
                    lines.append(f"    {group.detail}")
            if section.rest:
                lines.append(f"  {section.rest}")
        lines.append("")
    return "\n".join(map(printable, [*lines, headline(diff)])) + "\n"


def as_markdown(diff: Diff, everything: bool = False) -> str:
    blocks = [f"## kconform diff: {headline(diff)}"]
    for stack in diff.stacks:
        blocks.append(f"### {escaped(_title(stack))}")
        if notes := list(_notes(stack, everything)):
            blocks.append("\n".join(f"- {escaped(note)}" for note in notes))
        if differences := list(_differences(stack)):
            blocks.append(_table(("Differs", "OLD", "NEW"), differences))
        for section in _sections(stack, everything):
            rows = ((g.what, g.places, g.cases, g.detail) for g in section.groups)
            blocks += [f"#### {section.heading}", _table(("Change", "On", "In", "Detail"), rows)]
            if section.rest:
                blocks.append(section.rest)
    return "\n\n".join(blocks) + "\n"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *([*map(escaped, row)] for row in rows)]
    return "\n".join(printable(f"| {' | '.join(cells)} |") for cells in lines)


def _title(stack: StackDiff) -> str:
    names = dict.fromkeys(filter(None, (stack.old, stack.new)))
    return f"{' -> '.join(names)}: {counting(stack.compared, 'check')} in both"


def _differences(stack: StackDiff) -> Iterator[tuple[str, str, str]]:
    for name, (old, new) in (*stack.versions.items(), *stack.settings.items()):
        yield name, "none" if old is None else str(old), "none" if new is None else str(new)


def _listed(names: Iterable[str], everything: bool) -> str:
    unique = list(dict.fromkeys(names))
    shown = unique if everything else unique[:MOST_NAMES]
    text = ", ".join(shown)
    return text if shown == unique else f"{text} and {len(unique) - len(shown):,} more"


def _notes(stack: StackDiff, everything: bool) -> Iterator[str]:
    yield from stack.notes
    for side in ("NEW", "OLD"):
        reasons = {why: n for (run, why), n in stack.not_compared.items() if run == side}
        if reasons:
            whys = _listed(reasons, everything)
            yield f"Not compared: {counting(sum(reasons.values()), 'check')}, since {side} {whys}."
    for side, causes in (("OLD", stack.only_old), ("NEW", stack.only_new)):
        if causes:
            names = _listed(causes, everything)
            yield f"Met only by models that {side} drew, which may be chance: {names}."


def _sections(stack: StackDiff, everything: bool) -> Iterator[_Section]:
    for category, heading in _HEADINGS.items():
        changes = [each for each in stack.changes if each.category is category]
        alike: dict[tuple[object, ...], list[Change]] = {}
        for each in changes:
            key = each.before, each.after, each.cause, each.regression, each.by_cause
            alike.setdefault(key, []).append(each)
        ordered = sorted(alike.values(), key=_urgency)
        shown = ordered if everything else ordered[:MOST_GROUPS]
        hidden = sum(map(len, ordered[len(shown) :]))
        rest = f"{hidden:,} more; --all lists them." if hidden else ""
        if changes:
            groups = [_group(each, everything) for each in shown]
            yield _Section(f"{heading} ({len(changes):,})", groups, rest)


def _urgency(group: Sequence[Change]) -> tuple[bool, bool, int]:
    """Return a sort key that puts regressions and new findings first, so they are not cut off."""
    return not group[0].regression, "(new)" not in group[0].after, -len(group)


def _group(changes: Sequence[Change], everything: bool) -> _Group:
    first = changes[0]
    what = f"{first.before} -> {first.after}"
    if first.cause and first.cause not in what:
        what += f": {first.cause}"
    if first.regression and first.category is not Category.BROKEN:
        what += ", a regression"
    detail = " ".join(first.detail.split())
    if not everything and len(detail) > _MOST_DETAIL:
        detail = detail[:_MOST_DETAIL] + "..."
    cases = _listed((each.case for each in changes), everything)
    return _Group(
        what,
        _listed((f"{each.route}/{each.device}" for each in changes), everything),
        f"{cases} (compared by cause)" if first.by_cause else cases,
        detail,
    )
