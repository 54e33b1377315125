"""Makes sure that a file of inputs is whole and holds plain arrays, before a worker reads it."""

from __future__ import annotations

import math
import zipfile
import zlib
from pathlib import Path
from typing import IO

from numpy.lib import format as npy

from kconform.core.errors import InputError
from kconform.own_model.files.formats import ARRAYS, identify, truncated

MOST_BYTES = 256 * 2**20


def checked_arrays(path: Path) -> str:
    found = identify(path).format
    if found is not ARRAYS:
        raise InputError(f"{path} is {found.description}; give --inputs an .npz or .npy file")
    try:
        with path.open("rb") as file:
            zipped = file.read(2) == b"PK"
            file.seek(0)
            if not zipped:
                _check(file, path.stat().st_size, path)
                return str(path.absolute())
            with zipfile.ZipFile(file) as archive:
                _check_size(sum(member.file_size for member in archive.infolist()), path)
                for member in archive.infolist():
                    with archive.open(member) as array:
                        _check(array, member.file_size, path)
                if archive.testzip():
                    raise truncated(path)
    except (ValueError, EOFError, SyntaxError, zipfile.BadZipFile, zlib.error):
        raise truncated(path) from None
    return str(path.absolute())


def _check(file: IO[bytes], size: int, path: Path) -> None:
    first = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise InputError(
            f"{path} holds pickled objects, which kconform never opens; "
            "save plain arrays with np.savez(path, name=array)"
        )
    _check_size(needed := math.prod(shape) * dtype.itemsize, path)
    if file.tell() + needed > size:
        raise truncated(path)


def _check_size(size: int, path: Path) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{path} holds {size >> 20} MiB, and the limit for inputs is {MOST_BYTES >> 20} MiB; "
            "give a few samples"
        )
