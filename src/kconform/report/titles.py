"""Names a finding in one line: briefly for kconform's own lists, and fully for a tracker."""

from __future__ import annotations

import re
import textwrap

from kconform.checking.explain.blame import converter_of
from kconform.checking.explain.explanation import Explanation
from kconform.core.finding import BREAKDOWNS, Finding, Kind
from kconform.core.text import printable
from kconform.report.error_text import brief
from kconform.routes import ROUTES

#: A title names at most this many operators, and this many dtypes.
_MOST_NAMED = 4
#: The most characters that a title quotes of an error, and of a slice or a value.
_LONGEST_ERROR, _LONGEST_QUOTE = 90, 30
#: GitHub takes no longer title.
_LONGEST_TITLE = 256
_SYMPTOMS = {
    Kind.NAMES: "loses its input or output names",
    Kind.ORDER: "has its inputs or outputs in the wrong order",
    Kind.SHAPE: "gives a wrong shape",
    Kind.DTYPE: "gives a wrong dtype",
    Kind.LOSSES: "gives wrong losses",
    Kind.STRUCTURE: "changes its structure",
    Kind.VALUES: "silently gives wrong values",
    Kind.ACCURACY: "is too far from Keras",
    Kind.ERROR: "fails at the {stage} stage",
    Kind.CRASH: "crashes the process at the {stage} stage",
    Kind.TIMEOUT: "times out at the {stage} stage",
}


def title(explanation: Explanation) -> str:
    """Return a short title, such as `ops.sin: wrong values on onnx/cpu`."""
    finding, place = explanation.finding, f"{explanation.route}/{explanation.device}"
    if finding.kind is Kind.ACCURACY:
        return printable(f"too far from Keras on {place}")
    what = str(finding.kind) if finding.kind in BREAKDOWNS else f"wrong {finding.kind}"
    return printable(f"{_listed(explanation.ops) or 'a model'}: {what} on {place}")


def issue_title(explanation: Explanation) -> str:
    """Return a title that a maintainer can triage, with the tool, op, dtype and symptom."""
    ops = tuple(_slice_in(explanation.source) if op == "getitem" else op for op in explanation.ops)
    subject = f"Keras {_listed(ops) or 'model'}"
    if dtypes := explanation.dtypes or _input_dtypes(explanation.source):
        subject += f" on {_listed(dtypes)}"
    place = f"{explanation.route}/{explanation.device}"
    text = f"{_tool(explanation)} ({place}): {subject} {_symptom(explanation.finding)}"
    return printable(text)[:_LONGEST_TITLE]


def _listed(names: tuple[str, ...]) -> str:
    text = ", ".join(names[:_MOST_NAMED])
    return f"{text}, ..." if len(names) > _MOST_NAMED else text


def _tool(explanation: Explanation) -> str:
    if explanation.blame:
        return explanation.blame.package
    route = ROUTES.get(explanation.route)
    return converter_of(route) if route else explanation.route


def _slice_in(source: str) -> str:
    """Return `slice x[::-1]` if the model has just that one slice, and otherwise `slice`."""
    model = source.partition("def inputs(")[0]
    keys = set(re.findall(r"(?m)(?:= |return )\w+(\[[^\[\]\n\"']+\])$", model))
    if len(keys) == 1 and len(key := keys.pop()) <= _LONGEST_QUOTE:
        return f"slice x{key}"
    return "slice"


def _input_dtypes(source: str) -> tuple[str, ...]:
    """Return the dtypes of the model's inputs, for a finding that records none of its own."""
    dtypes = []
    for arguments in re.findall(r"\bInput\((.*)", source):
        named = re.search(r"""dtype=(?:["']|tf\.|np\.)(\w+)""", arguments)
        if named or "dtype" not in arguments:
            dtypes.append(named[1] if named else "float32")
    return tuple(dict.fromkeys(dtypes))


def _symptom(finding: Finding) -> str:
    symptom = _SYMPTOMS[finding.kind].format(stage=finding.stage)
    if finding.kind is Kind.ERROR:
        error = brief(finding).removeprefix(finding.prefix)
        return f"{symptom}: {textwrap.shorten(error, _LONGEST_ERROR, placeholder=' ...')}"
    expected, actual = str(finding.expected), str(finding.actual)
    compared = finding.kind in (Kind.VALUES, Kind.SHAPE, Kind.DTYPE)
    is_short = max(len(expected), len(actual)) <= _LONGEST_QUOTE
    if compared and is_short and None not in (finding.expected, finding.actual):
        return f"{symptom}: {actual}, where Keras gives {expected}"
    return symptom
