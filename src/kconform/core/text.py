"""Makes text from a model safe to show, and to put into a script."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Iterable


def printable(text: str) -> str:
    """Return the text on one line, with control characters and invisible ones escaped."""
    return text if text.isprintable() else "".join(map(_visible, text))


def printable_lines(text: str) -> str:
    return "\n".join(printable(line.expandtabs()) for line in text.split("\n"))


def quoted(value: object) -> str:
    """Return a string, or a list of strings, as a Python literal in double quotes."""
    return printable(json.dumps(value, ensure_ascii=False))


def _visible(character: str) -> str:
    return character if character.isprintable() else repr(character)[1:-1]


def escaped(text: str) -> str:
    """Return the text on one line and escaped for Markdown, so that it is safe in a table."""
    return re.sub(r"[\\`*_\[\]<>|&~#!]", r"\\\g<0>", printable(" ".join(text.split())))


def nearest(word: str, choices: Iterable[str]) -> str:
    """Return the end of a message that offers the choices most like a mistyped word."""
    by_lower_case: dict[str, list[str]] = {}
    for choice in sorted(choices):
        by_lower_case.setdefault(choice.lower(), []).append(choice)
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=3, cutoff=0)
    offered = [choice for each in close for choice in by_lower_case[each]]
    return f"; the nearest are {', '.join(offered)}" if offered else ""


def milliseconds(seconds: float) -> str:
    """Return a time in milliseconds with two significant digits, as in `0.012 ms`."""
    rounded = float(f"{1000 * seconds:.2g}")
    return f"{rounded:g} ms"


def counting(number: int, noun: str) -> str:
    """Return the number with its noun, as in `1 check` and `2,000 checks`."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
