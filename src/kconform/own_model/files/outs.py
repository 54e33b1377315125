"""Where exported files go: checks each OUT beforehand, and puts a file there all at once."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kconform.core.errors import InputError
from kconform.core.route import Route
from kconform.core.toolchain import Export
from kconform.processes.supervisor import hidden_folder
from kconform.toolchains import TOOLCHAINS

#: For each extension, its record and its route.
FORMATS = {
    each.export.extension: (each.export, route)
    for each in TOOLCHAINS.values()
    for route in each.routes
    if each.export and route.writes
}


@dataclass(frozen=True)
class Out:
    #: As the user wrote it.
    path: Path
    export: Export
    route: Route

    @property
    def parts(self) -> list[Path]:
        """Its files, with links followed. The last is the named one, which refers to the others."""
        beside = (self.path.with_suffix(extension) for extension in self.export.beside)
        return [part.expanduser().resolve() for part in (*beside, self.path)]


def outs_from(paths: Sequence[Path], sources: Iterable[Path]) -> list[Out]:
    """Return the files to write. Raise InputError for one that could not or must not be written."""
    choices = ", ".join(FORMATS)
    if not paths:
        raise InputError(f"give at least one file to write; its extension is one of {choices}")
    outs: list[Out] = []
    read = [source.expanduser().resolve() for source in sources if source.expanduser().exists()]
    for path in paths:
        if path.suffix.lower() not in FORMATS:
            raise InputError(f"cannot tell the format of {path}; end it with one of {choices}")
        out = Out(path, *FORMATS[path.suffix.lower()])
        if path.suffix != path.suffix.lower() and path.suffix.lower() in (".mlpackage", ".xml"):
            raise InputError(f"runtimes go by the extension of {path}; write it in lower case")
        try:
            for part in out.parts:
                _check_place(part, path, read)
            _require_ownership(out)
        except (OSError, RuntimeError) as error:
            raise InputError(f"cannot write {path}: {getattr(error, 'strerror', error)}") from None
        if not any(out.parts == other.parts for other in outs):
            outs.append(out)
    return outs


def _require_ownership(out: Out) -> None:
    """Raise if a file that the user did not name is in the way, and is no part of the named one."""
    *beside, named = out.parts
    for part in beside:
        if part.exists() and not out.export.owns(named, part):
            why = f"it would replace {part}, which is no part of an earlier {out.path.name}"
            raise FileExistsError(errno.EEXIST, f"{why}; move that, or choose another name")


def _check_place(part: Path, path: Path, read: Sequence[Path]) -> None:
    for source in read:
        same = part.exists() and part.samefile(source)
        if same or part.is_relative_to(source) or source.is_relative_to(part):
            raise InputError(f"writing {path} would change {source}, which is read; choose another")
    if part.is_dir() and path.suffix != ".mlpackage":
        raise InputError(f"cannot write {path}: {part} is a folder")
    if part.is_dir() and any(part.iterdir()) and not (part / "Manifest.json").is_file():
        raise InputError(f"cannot write {path}: it is a folder that holds no Core ML package")
    if part.exists() and not (part.is_dir() or part.is_file()):
        raise InputError(f"cannot write {path}: {part} is no regular file")
    folder = next(each for each in part.parents if each.exists())
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: {folder} is not a folder")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"cannot write {path}: {folder} is not writable")


def place(file: Path, out: Out) -> int:
    """Copy an exported file to its OUT, and return its size in bytes.

    After any error, or Ctrl-C, what was there before is there again.
    """
    sources = [*(file.with_suffix(extension) for extension in out.export.beside), file]
    parts = out.parts
    parts[-1].parent.mkdir(parents=True, exist_ok=True)
    with hidden_folder(parts[-1].parent) as staging:
        drafts = [staging / f"new{number}" for number in range(len(parts))]
        # A new file of weights gets the permissions of the file that refers to it.
        earlier = [part if part.exists() else parts[-1] for part in parts]
        size = sum(map(_copy, sources, drafts, earlier))
        _require_ownership(out)
        if len(parts) == 1 and file.is_file():
            drafts[0].replace(parts[0])
        else:
            _swap(drafts, parts, staging)
    return size


def _copy(source: Path, draft: Path, earlier: Path) -> int:
    """Copy a file or a folder, with the permissions of the one that it is to replace."""
    if source.is_dir():
        draft.mkdir()
        size = sum(_copy(each, draft / each.name, earlier / each.name) for each in source.iterdir())
    else:
        with source.open("rb") as old, draft.open("wb") as new:
            shutil.copyfileobj(old, new)
            new.flush()
            os.fsync(new.fileno())
            size = new.tell()
    if earlier.exists():
        _copy_permissions(earlier.stat(), draft)
    return size


def _copy_permissions(earlier: os.stat_result, draft: Path) -> None:
    mode = stat.S_IMODE(earlier.st_mode)
    try:
        os.chown(draft, -1, earlier.st_gid)
    except OSError:
        # What one group was allowed must not pass to another.
        mode &= ~stat.S_IRWXG
    # Some file systems, such as FAT, have no permissions to set.
    with contextlib.suppress(PermissionError):
        draft.chmod(mode)


def _swap(drafts: Sequence[Path], parts: Sequence[Path], staging: Path) -> None:
    """Replace the parts with their drafts, where no single rename can.

    The last part is moved away first and put in last, so nobody can load a mixture of old and new.
    If the process is killed, `staging` is removed. So the earlier files wait in a visible folder
    until the new ones are in.
    """
    aside = Path(tempfile.mkdtemp(prefix=f"earlier-{parts[-1].name[:64]}-", dir=parts[-1].parent))
    old = [(part, aside / part.name) for part in parts if part.exists()]
    try:
        _rename_all([*reversed(old), *zip(drafts, parts, strict=True)])
    except BaseException:
        with contextlib.suppress(OSError):
            aside.rmdir()
        raise
    aside.replace(staging / "earlier")


def _rename_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Make all these renames, or undo them if one fails."""
    begun = []
    try:
        for old, new in moves:
            begun.append((old, new))
            old.rename(new)
    except BaseException:
        for old, new in reversed(begun):
            if new.exists() and not old.exists():
                new.rename(old)
        raise
