"""A toolchain's error as one short line. results.jsonl and the worker's log have more."""

from __future__ import annotations

import re

from kconform.core.finding import Finding, Kind
from kconform.toolchains import TOOLCHAINS

#: Of a message that is still too long, this much of its start and of its end is kept.
_START, _END = 130, 50
#: A message as short as this says little without the name of the function that raised.
_BARE = 40
#: The exception, its message, that function, and the call of the check in which it raised.
_PARTS = re.compile(r"(\w+: )?(.*?)(?:( \[in [\w<>]+\])(.*))?", re.DOTALL)

#: The inputs and outputs that cutting nodes out adds, one or several in a row.
_CUT_TENSORS = re.compile(r"({0})(, {0})*".format(r"'?\bcut_?\d+_(?:in|out)\d+\b'?"))


def brief(finding: Finding) -> str:
    """The detail in the user's words, and of an error only its cause."""
    return _CUT_TENSORS.sub("<at a cut-out layer>", _cause(finding))


def _cause(finding: Finding) -> str:
    if finding.kind is not Kind.ERROR:
        return finding.text
    parts = _PARTS.fullmatch(finding.detail)
    assert parts is not None
    exception, message, origin, where = parts.groups("")
    if len(message) > _BARE:
        origin = ""
    refusals = (pattern for each in TOOLCHAINS.values() for pattern in each.refusals)
    if ops := dict.fromkeys(op for pattern in refusals for op in re.findall(pattern, message)):
        message = f"no support for this use of {', '.join(ops)}"
    for pattern in (pattern for each in TOOLCHAINS.values() for pattern in each.boilerplate):
        message = re.sub(pattern, "", message) or message
    return finding.prefix + exception + _shortened(message) + origin + _shortened(where)


def _shortened(text: str) -> str:
    return text if len(text) <= _START + _END + 5 else f"{text[:_START]} ... {text[-_END:]}"
