"""`kconform diff`: what broke, was fixed, was renamed or drifted between two runs."""

from __future__ import annotations

import argparse
from pathlib import Path

from kconform.core.errors import InputError
from kconform.diff.absence import AbsenceProof
from kconform.diff.comparison import Diff, compare, compare_by_name
from kconform.diff.rendering import as_json, as_markdown, as_text
from kconform.report.stacks import StackReport, read_stacks


def run(options: argparse.Namespace) -> int:
    old, new = _read(options.old, options.old_stack), _read(options.new, options.new_stack)
    if len(old) == len(new) == 1:
        diff = Diff([compare(old[0], new[0], AbsenceProof())])
    elif {stack.name for stack in old} & {stack.name for stack in new}:
        diff = compare_by_name(old, new)
    else:
        raise InputError(
            f"no stack is in both: {options.old} has {_names(old)} and {options.new} has "
            f"{_names(new)}; choose with --old-stack and --new-stack"
        )
    if options.format == "json":
        print(as_json(diff), end="")
    elif options.format == "text":
        print(as_text(diff, options.all), end="")
    else:
        print(as_markdown(diff, options.all), end="")
    return int(bool(diff.regressions) or diff.has(options.fail_on))


def _read(path: Path, name: str | None) -> list[StackReport]:
    stacks = read_stacks(path, keep_lines=False)
    chosen = [stack for stack in stacks if name in (None, stack.name)]
    if not chosen:
        raise InputError(f"{path} has no stack {name!r}; it has {_names(stacks)}")
    return chosen


def _names(stacks: list[StackReport]) -> str:
    return ", ".join(repr(stack.name) for stack in stacks)
