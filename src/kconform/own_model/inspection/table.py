"""Nodes as plain text, one to a line, so that grep and a pager work on it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from rich.cells import cell_len

from kconform.core.errors import InputError
from kconform.core.model_graph import INPUT, Scales
from kconform.core.text import counting, printable
from kconform.own_model.inspection.rows import Row

#: Longer cells overflow their column, which keeps one long name from widening every row.
_WIDEST = 48


def _shape(shape: Any) -> str:
    if shape is None:
        return "?"
    return "(" + ", ".join("?" if size is None else str(size) for size in shape) + ")"


def _name(node: Row) -> str:
    return "  " * node.depth + (f"{node.body}: " if node.body else "") + node.name


def _consumers(node: Row) -> str:
    return ", ".join([*node.consumers, *(f"[{name}]" for name in node.outputs)])


def _span(values: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{end:.4g}" for end in (min(values), max(values))))


def _scales(scales: Scales) -> str:
    count = f"{len(scales.scale)} of " if len(scales.scale) > 1 else ""
    return f"{count}{_span(scales.scale)}, zero {_span(scales.zero_point)}"


COLUMNS: dict[str, Callable[[Row], str]] = {
    "position": lambda node: node.position,
    "name": _name,
    "op": lambda node: node.label or node.op,
    "shapes": lambda node: " ".join(map(_shape, node.shapes)),
    "dtype": lambda node: ", ".join(dict.fromkeys(dtype or "?" for dtype in node.dtypes)),
    "params": lambda node: f"{node.params:,}" if node.params else "",
    "scales": lambda node: "; ".join(map(_scales, filter(None, node.scales))),
    "weight_scales": lambda node: "; ".join(map(_scales, node.weight_scales.values())),
    "producers": lambda node: ", ".join(node.inputs),
    "consumers": _consumers,
}


def check_columns(names: Sequence[str] | None) -> None:
    for name in names or ():
        if name not in COLUMNS:
            raise InputError(f"unknown column {name!r}; choose from {', '.join(COLUMNS)}")


def table(nodes: Sequence[Row], columns: Sequence[str] | None) -> str:
    """Return the nodes as a table.

    If no columns are named, it has all of them, except columns of scales that would be empty.
    """
    if not columns:
        columns = [c for c in COLUMNS if not c.endswith("scales") or any(map(COLUMNS[c], nodes))]
    rows = [list(columns), *([printable(COLUMNS[c](node)) for c in columns] for node in nodes)]
    widths = [min(max(map(cell_len, cells)), _WIDEST) for cells in zip(*rows, strict=True)]

    def padded(column: str, cell: str, width: int) -> str:
        gap = " " * (width - cell_len(cell))
        return gap + cell if column == "params" else cell + gap

    return "\n".join("  ".join(map(padded, columns, row, widths)).rstrip() for row in rows)


def totals(nodes: Sequence[Row]) -> str:
    counts = Counter(node.op for node in nodes if node.op != INPUT)
    ops = ", ".join(f"{printable(op)} {count}" for op, count in counts.most_common())
    parameters = sum(node.params for node in nodes)
    return f"{counting(counts.total(), 'node')}, {counting(parameters, 'parameter')}: {ops}"
