"""Inspects a file that the user gave, to tell its format."""

from __future__ import annotations

import mimetypes
import os
from pathlib import Path
from typing import BinaryIO

from kconform.core.errors import InputError

#: Protobuf's wire types for an integer, and for bytes that follow their length.
_VARINT, _LENGTH_DELIMITED = 0, 2
_MOST_FIELDS = 64


def first_bytes(path: Path) -> bytes:
    """Return the start of a file. Raise InputError if it is empty or a Git LFS pointer."""
    with path.open("rb") as file:
        start = file.read(4096)
    if not start:
        raise InputError(f"{path} is empty; save or download it again")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the file itself; run `git lfs pull`")
    return start


def protobuf_fields(path: Path, start: bytes) -> set[int]:
    """Return the numbers of the top-level fields of a protobuf file that begins with `start`.

    The set is empty if the file is cut short, or does not begin with a version: an integer in field
    1.
    """
    fields: set[int] = set()
    if not start.startswith(b"\x08"):
        return fields
    size = path.stat().st_size
    with path.open("rb") as file:
        while file.tell() < size and len(fields) < _MOST_FIELDS:
            number, wire_type = divmod(_varint(file) or 0, 8)
            if not number or wire_type not in (_VARINT, _LENGTH_DELIMITED):
                return set()
            value = _varint(file)
            if value is None:
                return set()
            has_bytes = wire_type == _LENGTH_DELIMITED
            if has_bytes and (value > size or file.seek(value, os.SEEK_CUR) > size):
                return set()
            fields.add(number)
    return fields


def _varint(file: BinaryIO) -> int | None:
    """Read one of protobuf's variable-length integers. Return None if it is incomplete."""
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    return None


def is_arrays(samples: Path) -> bool:
    """Return whether `--inputs` is to be read as NumPy's arrays, and not as images or a table."""
    return not samples.is_dir() and samples.suffix.lower() != ".csv"


def images_in(folder: Path) -> list[Path]:
    """Return the images in the folder and below it, without hidden ones such as macOS's `._*`."""
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    shown = (p for p in paths if not any(n.startswith(".") for n in p.relative_to(folder).parts))
    return [path for path in shown if (mimetypes.guess_type(path)[0] or "").startswith("image/")]
