"""Packs the checks into the JSON from which templates/matrix.js draws and searches the matrix."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from kconform.core.backend import split_route
from kconform.core.finding import Finding, Kind
from kconform.core.result import Result
from kconform.report.error_text import brief
from kconform.report.listed_checks import ListedCheck
from kconform.report.tally import MARKS, WORDS, column_order, state

_SEVERAL, _NONE = "(several operators)", "(no operator)"
_LONGEST_DETAIL = 300
#: The words by which people search for a kind of layer, with a pattern for Keras' names of it.
_KINDS_OF_LAYER = {
    "rnn recurrent": r"LSTM|GRU|RNN|Bidirectional",
    "cnn convolutional": r"Conv[A-Z\d]|[._]conv(?:\b|_)",
    "pooling": r"_pool\b",
    "normalization batchnorm": r"BatchNormalization|batch_normalization",
    "normalization layernorm": r"LayerNormalization|layer_normalization",
    "transformer": r"Attention|_attention\b",
    "slice slicing indexing": r"\bgetitem\b|[._]slice",
}


class _Interned(dict[Any, int]):
    """Gives each distinct value a number, which keeps a page with 50,000 checks small."""

    def __missing__(self, key: Any) -> int:
        self[key] = len(self)
        return self[key]


def matrix_data(
    checks: Sequence[ListedCheck], stacks: Sequence[str], summaries: Mapping[str, str]
) -> dict[str, Any]:
    """Return the matrix's data. `summaries` has the summary of each link to a known issue."""
    texts, lists = _Interned(), _Interned()
    places = column_order(check.result for check in checks)
    columns = {place: number for number, place in enumerate(places)}
    states = {name: number for number, name in enumerate(MARKS)}

    def numbered(items: Sequence[str]) -> int:
        return lists[tuple(texts[item] for item in dict.fromkeys(items))]

    def row(check: ListedCheck) -> list[int]:
        """Return a check's fields, in the order in which matrix.js names them."""
        result, links = check.result, list(check.links.values())
        if check.accuracy:
            links.append(check.accuracy)
        return [
            columns[result.route, result.device],
            *(texts[label] for label in (result.family, _operator(result), result.case)),
            *(states[state(result.verdict, aspect)] for aspect in (None, Kind.VALUES, Kind.NAMES)),
            numbered(result.ops),
            numbered(_details(result)),
            numbered(links),
            stacks.index(check.stack),
        ]

    rows = [row(check) for check in checks]
    return {
        "columns": places,
        "backends": [split_route(route)[0] for route, _ in places],
        "stacks": stacks,
        "states": [[name, MARKS[name], WORDS[name]] for name in MARKS],
        "texts": list(texts),
        "lists": list(lists),
        "rows": rows,
        # These two are keyed by the number of a text.
        "summaries": {texts[link]: summary for link, summary in summaries.items() if link in texts},
        "aliases": {number: words for text, number in texts.items() if (words := _aliases(text))},
    }


def _aliases(text: str) -> str:
    """Return the further words by which a search finds this text, such as `rnn` for an LSTM."""
    kinds = (words for words, pattern in _KINDS_OF_LAYER.items() if re.search(pattern, text))
    return " ".join(kinds)


def _operator(result: Result) -> str:
    """Return the one row of the operator view that a check is in."""
    ops = result.suspects if len(result.suspects) == 1 else result.ops
    if len(ops) > 1:
        return _SEVERAL
    return ops[0] if ops else _NONE


def _details(result: Result) -> list[str]:
    verdict = result.verdict
    lines = [_line(finding) for finding in verdict.findings]
    lines += [f"behind that, {_line(finding)}" for finding in verdict.behind]
    if verdict.remedied:
        lines.append(str(verdict.remedied))
    if verdict.reason:
        lines.append(verdict.reason.text)
    return [*lines, *verdict.notes]


def _line(finding: Finding) -> str:
    line = f"{finding.kind} at {finding.stage}: {brief(finding)[:_LONGEST_DETAIL]}"
    return f"{line}; in {', '.join(finding.layers)}" if finding.layers else line
