"""Reads a `.csv` file as a model's samples, one in each row."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from kconform.core.errors import InputError
from kconform.judge.evidence import Array, Feed, Slot

#: A row's number in the file, and its cells.
Row = tuple[int, list[str]]
_WITH_COMMA = re.compile(r"[+-]?[\d.]*,\d+([eE][+-]?\d+)?\s*")
_TRUTHS = {"true": 1, "false": 0}


def from_csv(path: str, slots: Sequence[Slot]) -> Feed:
    """Give each input the column of its name, or give the only input all the columns.

    A subclassed model has no slots, and gets all the columns as one input.
    """
    mark = _mark(path)
    rows = _rows(path, mark)
    commas = mark == ";" and any(_WITH_COMMA.fullmatch(c) for _, cells in rows for c in cells)
    number = partial(_number, decimal_comma=commas)
    array = partial(_array, path, number)
    header = [cell.strip() for cell in rows[0][1]]
    if slots and all(slot.label in header for slot in slots):
        if twice := [slot.label for slot in slots if header.count(slot.label) > 1]:
            raise InputError(f"{path} has several columns called {twice[0]!r}")
        return {s.label: array(rows[1:], [header.index(s.label)], s) for s in slots}
    if len(slots) > 1:
        missing = [slot.label for slot in slots if slot.label not in header]
        raise InputError(f"{path} needs a column for each input, and its first row lacks {missing}")
    slot = slots[0] if slots else Slot("arr_0", (None, None), "float32")
    cells = [cell for cell in header if cell]
    named = slot.dtype != "string" and (not header[0] or all(number(c) is None for c in cells))
    # pandas writes its index as a first column without a name.
    has_index = named and not header[0]
    columns = range(1 if has_index else 0, len(header))
    filled = [n for n in columns if any(cells[n].strip() for _, cells in rows)]
    return {slot.label: array(rows[1:] if named else rows, filled, slot)}


def _mark(path: str) -> str:
    """Return the character between the cells. A comma is tried last, since numbers may have one."""
    return next((mark for mark in ";\t" if len(next(_read(path, mark))[1]) > 1), ",")


def _read(path: str, mark: str) -> Iterator[Row]:
    found = False
    try:
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, delimiter=mark, skipinitialspace=True)
            for row in (row for row in reader if any(map(str.strip, row))):
                found = True
                yield reader.line_num, row
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from None
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from None
    if not found:
        raise InputError(f"{path} has no rows")


def _rows(path: str, mark: str) -> list[Row]:
    rows = list(_read(path, mark))
    width = len(rows[0][1])
    for line, cells in rows:
        if len(cells) != width:
            raise InputError(f"{path}, line {line}: {len(cells)} cells, and the first has {width}")
    return rows


def _array(
    path: str,
    as_number: Callable[[str], int | float | None],
    rows: Sequence[Row],
    columns: Sequence[int],
    slot: Slot,
) -> Array:
    inner = tuple(slot.shape or ())[1:]
    fixed = math.prod(size for size in inner if size is not None)
    fits = len(columns) == fixed or (inner.count(None) == 1 and len(columns) % fixed == 0)
    if not fits:
        raise InputError(
            f"{path} gives {slot.label!r} {len(columns)} columns, but the model takes "
            f"{slot.shape}; leave out any labels and ids"
        )
    if not rows:
        raise InputError(f"{path} has no rows below its header")
    shape = (len(rows), *(len(columns) // fixed if size is None else size for size in inner))
    if slot.dtype == "string":
        return np.array([[cells[n] for n in columns] for _, cells in rows], object).reshape(shape)
    numbers = []
    for line, cells in rows:
        for column in columns:
            if (number := as_number(cells[column])) is None:
                what = f"{cells[column][:40]!r} is no number" if cells[column] else "it is empty"
                if re.fullmatch(r"[\d.,+-]*\.[\d,]+", cells[column]):
                    what += "; write one decimal mark throughout, and none between thousands"
                raise InputError(f"{path}, line {line}, column {column + 1}: {what}")
            numbers.append(number)
    return np.array(numbers).reshape(shape)


def _number(cell: str, decimal_comma: bool) -> int | float | None:
    """Return the number in a cell, or None if it has none.

    Whole numbers stay integers, since a float would lose the last digits of a large id.
    """
    if decimal_comma and "." in cell:
        # Beside decimal commas, a dot may stand between thousands.
        return None
    text = (cell.replace(",", ".") if decimal_comma else cell).strip().lower()
    try:
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    except ValueError:
        return _TRUTHS.get(text)
