"""Makes sure that what `--inputs` names is whole and holds plain data, before a worker reads it."""

from __future__ import annotations

import contextlib
import math
import mimetypes
import zipfile
import zlib
from pathlib import Path
from typing import IO

from numpy.lib import format as npy

from kconform.core.errors import InputError
from kconform.core.files import first_bytes, images_in, is_arrays
from kconform.own_model.files.formats import ARRAYS, identify, truncated

#: A worker reads plain arrays a batch at a time, and must hold compressed ones whole.
MOST_BYTES, MOST_COMPRESSED_BYTES = 16 * 2**30, 2**30
MOST_CSV_BYTES = 64 * 2**20
_TAKES = (
    "--inputs takes a folder of images, a .csv file, or arrays as the model expects them: "
    "save those with np.savez(path, name=array), and give that .npz file"
)


def split_key(given: Path) -> tuple[Path, str | None]:
    """Return the file and the key of `FILE.npz:KEY`."""
    file, _, key = str(given).rpartition(":")
    with contextlib.suppress(OSError):
        if key and not given.exists() and Path(file).is_file():
            return Path(file), key
    return given, None


def checked_samples(path: Path, key: str | None) -> str:
    """Return the absolute path of the samples. Raise InputError if a worker could not read them."""
    try:
        _check_samples(path, key)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return str(path.absolute())


def _check_samples(path: Path, key: str | None) -> None:
    if key and not zipfile.is_zipfile(path):
        raise InputError(f"{path} is no .npz file, so it has no array {key!r}")
    if path.is_dir():
        if not images_in(path):
            raise InputError(f"{path} is a folder without images; {_TAKES}")
    elif is_arrays(path):
        _check_arrays(path, key)
    elif path.stat().st_size > MOST_CSV_BYTES:
        raise InputError(f"{path} is over {MOST_CSV_BYTES >> 20} MiB, the limit for a .csv file")
    else:
        first_bytes(path)


def _check_arrays(path: Path, key: str | None) -> None:
    if what := _what_else(path):
        raise InputError(f"{path} is {what}; {_TAKES}")
    try:
        with path.open("rb") as file:
            zipped = file.read(2) == b"PK"
            file.seek(0)
            if not zipped:
                _check(file, path.stat().st_size, path)
                return
            with zipfile.ZipFile(file) as archive:
                members = [m for m in archive.infolist() if key in (None, _key(m))]
                if key and not members:
                    keys = list(map(_key, archive.infolist()))
                    raise InputError(f"{path} has no array {key!r}; it has {keys}")
                _check_size(sum(member.file_size for member in members), path)
                packed = (m.file_size for m in members if m.compress_type != zipfile.ZIP_STORED)
                if (size := sum(packed)) > MOST_COMPRESSED_BYTES:
                    raise InputError(
                        f"{path} holds {size >> 20} MiB, and the limit for inputs that are "
                        f"compressed is {MOST_COMPRESSED_BYTES >> 30} GiB; save them with np.savez"
                    )
                for member in members:
                    with archive.open(member) as array:
                        _check(array, member.file_size, path)
                if archive.testzip():
                    raise truncated(path)
    except (ValueError, EOFError, SyntaxError, zipfile.BadZipFile, zlib.error):
        raise truncated(path) from None


def _key(member: zipfile.ZipInfo) -> str:
    return member.filename.removesuffix(".npy")


def _what_else(path: Path) -> str | None:
    """Return in words what the path is, or None if it is a file of arrays."""
    start = first_bytes(path) if path.is_file() else b""
    # These begin a zip archive, an .npy file and a pickle.
    if start and not start.startswith((b"PK", b"\x93", b"\x80")):
        media_type = mimetypes.guess_type(path)[0] or ""
        kind = media_type.split("/")[0] if b"\0" in start else "text"
        kinds = {"image": "an image", "audio": "a sound", "video": "a video", "text": "a text file"}
        return kinds.get(kind, "no file of NumPy arrays")
    found = identify(path).format
    return None if found is ARRAYS else found.description


def _check(file: IO[bytes], size: int, path: Path) -> None:
    if npy.read_magic(file) == (1, 0):
        shape, _, dtype = npy.read_array_header_1_0(file)
    else:
        shape, _, dtype = npy.read_array_header_2_0(file)
    if dtype.hasobject:
        raise InputError(
            f"{path} holds pickled objects, which kconform never opens; "
            "save plain arrays with np.savez(path, name=array)"
        )
    needed = math.prod(shape) * dtype.itemsize
    _check_size(needed, path)
    if file.tell() + needed > size:
        raise truncated(path)


def _check_size(size: int, path: Path) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{path} holds {size >> 20} MiB, and the limit for inputs is {MOST_BYTES >> 30} GiB; "
            "give fewer samples"
        )
