"""Reduces an error message to the parts that are the same each time the error occurs."""

from __future__ import annotations

import re

from kconform.toolchains import TOOLCHAINS

#: What varies between occurrences of one error: paths, quoted names, lists and numbers.
_VARYING = r"""[\w.:-]*/[\w./:-]*|"[^"]*"|'[^']*[/\d][^']*'|\[[\d, ?.-]*\]|\([\d, ?-]*\)|\w*\d\w*"""
_LENGTH = 160


def _refusal(detail: str) -> re.Match[str] | None:
    patterns = (pattern for each in TOOLCHAINS.values() for pattern in each.refusals)
    return next(filter(None, (re.search(pattern, detail) for pattern in patterns)), None)


def refused_op(detail: str) -> str | None:
    """The op that a toolchain says it has no support for, if that is what the error is."""
    match = _refusal(detail)
    return match[1] if match else None


def signature(detail: str) -> str:
    """A regular expression for this error."""
    if match := _refusal(detail):
        return _escaped(match[0]) + r"\b" * match[0][-1].isalnum()
    pieces, length = [], 0
    for piece in re.split(_VARYING, detail.split(" ... ")[0]):
        if length < _LENGTH and len(piece.strip()) > 3:
            pieces.append(_escaped(piece.strip()[: _LENGTH - length].strip()))
            length += len(piece)
    return ".*".join(pieces)


def _escaped(text: str) -> str:
    return re.escape(text).replace("\\ ", " ").replace("\\-", "-")
