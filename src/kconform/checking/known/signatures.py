"""Reduces an error message to the parts that are the same each time the error occurs."""

from __future__ import annotations

import re
import string

from kconform.toolchains import TOOLCHAINS

#: What varies between occurrences of one error: paths, quoted names, lists and numbers.
_VARYING = r"""[\w.:-]*/[\w./:-]*|"[^"]*"|'[^']*[/\d][^']*'|\[[\d, ?.-]*\]|\([\d, ?-]*\)|\w*\d\w*"""
#: The most characters of a message that go into its signature.
_LENGTH = 160
#: A piece of a message that is shorter than this says too little to go into the signature.
_SHORTEST_PIECE = 4
#: Details that have the usual form and the commonest words, and belong to no fault at all.
_UNRELATED = (
    *string.printable,
    "SomeError: an error occurred in the thing, and it failed: 1 is not 2 [in some_function]",
    "SomeException: 'x' cannot be what it has to be, for no reason (0, 1) [in other_function]",
)


def is_vague(detail: re.Pattern[str]) -> bool:
    """Return whether the pattern matches a single character, or a message about nothing."""
    return any(detail.search(message) for message in _UNRELATED)


def _refusal(detail: str) -> re.Match[str] | None:
    patterns = (pattern for each in TOOLCHAINS.values() for pattern in each.refusals)
    return next(filter(None, (re.search(pattern, detail) for pattern in patterns)), None)


def refused_op(detail: str) -> str | None:
    """Return the op that a toolchain says it has no support for, if that is what the error is."""
    match = _refusal(detail)
    return match[1] if match else None


def signature(detail: str) -> str:
    """Return a regular expression that matches this error wherever it occurs."""
    if match := _refusal(detail):
        ends_in_a_word = match[0][-1].isalnum()
        return _escaped(match[0]) + (r"\b" if ends_in_a_word else "")
    pieces = []
    length = 0
    for piece in re.split(_VARYING, detail.split(" ... ")[0]):
        if length < _LENGTH and len(piece.strip()) >= _SHORTEST_PIECE:
            pieces.append(_escaped(piece.strip()[: _LENGTH - length].strip()))
            length += len(piece)
    return ".*".join(pieces)


def _escaped(text: str) -> str:
    return re.escape(text).replace("\\ ", " ").replace("\\-", "-")
