"""Makes text from a model safe to show."""

from __future__ import annotations

import re


def printable(text: str) -> str:
    """Names come from files, and must not steer the terminal."""
    return text if text.isprintable() else "".join(_visible(c) for c in text)


def _visible(character: str) -> str:
    return character if character.isprintable() else repr(character)[1:-1]


def escaped(text: str) -> str:
    """Text from a model, made safe for a Markdown table."""
    return re.sub(r"[\\`*_\[\]<>|&~#!]", r"\\\g<0>", " ".join(text.split()))
