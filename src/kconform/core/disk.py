"""Writes files safely, and keeps a full temporary disk from being taken for a toolchain's fault."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import tempfile
from pathlib import Path
from typing import BinaryIO

from kconform.core.errors import DiskFull

#: With fewer bytes or files free than this, no failure can be held against a toolchain.
LEAST_BYTES = 1 << 20
LEAST_FILES = 16
_SYMPTOMS = tuple(map(os.strerror, (errno.ENOSPC, errno.EDQUOT)))
_ADVICE = "free some space, or set TMPDIR to a folder that has more"


def temporary_root() -> Path:
    try:
        return Path(tempfile.gettempdir())
    except FileNotFoundError as error:
        raise DiskFull(f"{error.strerror}; {_ADVICE}") from None


def require_room(evidence: str = "") -> None:
    """Raise DiskFull if the temporary disk is full, or if the error text `evidence` says so.

    Some toolchains ignore a failed write, and only fail later on the truncated file.
    """
    root = temporary_root()
    if root.name.startswith("kconform-"):
        root = root.parent
    room = os.statvfs(root)
    if (
        any(symptom in evidence for symptom in _SYMPTOMS)
        or (room.f_blocks and room.f_bavail * room.f_frsize < LEAST_BYTES)
        or (room.f_files and room.f_favail < LEAST_FILES)
    ):
        raise DiskFull(f"the disk of the temporary folder {root} is full; {_ADVICE}")


def nameless_file() -> BinaryIO:
    """Return a temporary file for a process's output.

    It has no name on disk, so it cannot be left behind.
    """
    try:
        file = tempfile.TemporaryFile("a+b", buffering=0, dir=temporary_root())  # noqa: SIM115
    except OSError as error:
        require_room(str(error))
        raise
    # tempfile ignores the "a" mode. Without O_APPEND, a write after the file is truncated would
    # leave a hole of NUL bytes.
    fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
    return file


def write_whole(path: Path, text: str) -> None:
    """Write a text file atomically, so that neither a kill nor a full disk leaves half of it."""
    draft = path.with_name(f".{path.name}.tmp")
    try:
        draft.write_text(text, "utf-8", errors="replace")
        draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
