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
    """Raise DiskFull if the disk is full, or if an error's text says that it was.

    Some toolchains ignore a failed write, and stumble over the short file later.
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
    """For a process's output. It has no name, so nothing can leave it behind."""
    try:
        file = tempfile.TemporaryFile("a+b", buffering=0, dir=temporary_root())  # noqa: SIM115
    except OSError as error:
        require_room(str(error))
        raise
    # tempfile drops the "a". Once the file was emptied, a write would leave a hole of NUL bytes.
    fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
    return file


def write_whole(path: Path, text: str) -> None:
    """Renamed into place, so that neither a kill nor a full disk leaves half a file."""
    draft = path.with_name(f".{path.name}.tmp")
    try:
        draft.write_text(text, "utf-8", errors="replace")
        draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
