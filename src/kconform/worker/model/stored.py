"""Reads a file of inputs. Large arrays stay on the disk, and each batch is read when it is used."""

from __future__ import annotations

import struct
import zipfile
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from kconform.judge.evidence import Array, Feed

#: Inputs of over this many bytes are never in memory all at once, nor in the model's dtype.
LARGE = 2**25
#: The lengths of a member's name and extra field, which end its header in a zip file.
_ZIP_HEADER = struct.Struct("<26xHH")


def from_file(path: str, key: str | None) -> Feed:
    """Return its arrays, or the one under the key as an array without a name.

    The controller has made sure that it is a whole .npz or .npy file without objects.
    """
    status = Path(path).stat()
    return dict(_arrays(path, key, (status.st_mtime_ns, status.st_size)))


@lru_cache(maxsize=1)
def _arrays(path: str, key: str | None, version: tuple[int, int]) -> Feed:
    with Path(path).open("rb") as file:
        zipped = file.read(2) == b"PK"
    if not zipped:
        return {"arr_0": np.load(path, "r" if version[1] > LARGE else None)}
    with np.load(path) as archive, zipfile.ZipFile(path) as zipped_file:
        members = zip(archive.files, zipped_file.infolist(), strict=True)
        arrays = {}
        for name, member in members:
            if key in (None, name):
                on_disk = member.compress_type == zipfile.ZIP_STORED and member.file_size > LARGE
                array = _mapped(path, member) if on_disk else archive[name]
                arrays["arr_0" if key else name] = array
        return arrays


def _mapped(path: str, member: zipfile.ZipInfo) -> Array:
    """Return a memory map of an uncompressed member of an .npz file."""
    with Path(path).open("rb") as file:
        file.seek(member.header_offset)
        file.seek(sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))), 1)
        if npy.read_magic(file) == (1, 0):
            shape, fortran, dtype = npy.read_array_header_1_0(file)
        else:
            shape, fortran, dtype = npy.read_array_header_2_0(file)
        return np.memmap(path, dtype, "r", file.tell(), shape, "F" if fortran else "C")


def rows_of(array: Array, rows: Any) -> Array:
    """Return `array[rows]` in memory.

    A mapped array is read through a new map, so that the pages that were read are freed with it.
    """
    if not isinstance(array, np.memmap):
        return np.asarray(array[rows])
    order: Any = "C" if array.flags.c_contiguous else "F"
    return np.array(
        np.memmap(str(array.filename), array.dtype, "r", array.offset, array.shape, order)[rows]
    )


class LazyFeed(Mapping[str, Array]):
    """A feed that reads each array when it is asked for, and keeps none."""

    def __init__(self, readers: Mapping[str, Callable[[], Array]]) -> None:
        self._readers = readers

    def __getitem__(self, name: str) -> Array:
        return self._readers[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)
