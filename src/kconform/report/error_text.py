"""Shortens a toolchain's error to one line. results.jsonl and the worker's log have more."""

from __future__ import annotations

import re

from kconform.core.finding import Finding, Kind
from kconform.toolchains import TOOLCHAINS

#: Of a message that is still too long, this much of its start and of its end is kept.
_START, _END = 130, 50
#: A message up to this length says little, so the name of the function that raised is kept.
_BARE = 40
#: Splits a detail into the exception, its message, the function that raised, and the rest.
_PARTS = re.compile(r"(\w+: )?(.*?)(?:( \[in [\w<>]+\])(.*))?", re.DOTALL)

#: Matches the names of the inputs and outputs that kconform adds where it cuts nodes out.
_CUT_TENSORS = re.compile(r"({0})(, {0})*".format(r"'?\bcut_?\d+_(?:in|out)\d+\b'?"))


def brief(finding: Finding) -> str:
    """Return a finding's detail without kconform's own names, and of an error only the cause."""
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
    for toolchain in TOOLCHAINS.values():
        for pattern in toolchain.boilerplate:
            message = re.sub(pattern, "", message) or message
    return finding.prefix + exception + _shortened(message) + origin + _shortened(where)


def _shortened(text: str) -> str:
    shortened = f"{text[:_START]} ... {text[-_END:]}"
    return shortened if len(shortened) < len(text) else text
