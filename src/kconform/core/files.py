"""First looks at a file that a user gave, for telling its format."""

from __future__ import annotations

import mimetypes
import os
from pathlib import Path
from typing import BinaryIO

from kconform.core.errors import InputError


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(4096)
    if not start:
        raise InputError(f"{path} is empty; save or download it again")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the file itself; run `git lfs pull`")
    return start


def protobuf_fields(path: Path, start: bytes) -> set[int]:
    """The top-level fields of a message that begins with a version. Empty if it is cut short."""
    fields: set[int] = set()
    if not start.startswith(b"\x08"):
        return fields
    size = path.stat().st_size
    with path.open("rb") as file:
        while file.tell() < size and len(fields) < 64:
            number, kind = divmod(_varint(file) or 0, 8)
            if not number or kind not in (0, 2) or (length := _varint(file)) is None:
                return set()
            if kind == 2 and (length > size or file.seek(length, os.SEEK_CUR) > size):
                return set()
            fields.add(number)
    return fields


def _varint(file: BinaryIO) -> int | None:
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
