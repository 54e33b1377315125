"""Tells what a file or folder is from its content, whatever it is called."""

from __future__ import annotations

import zipfile
from dataclasses import dataclass
from pathlib import Path

from kconform.core.errors import InputError
from kconform.core.files import first_bytes
from kconform.core.toolchain import FileFormat
from kconform.toolchains import TOOLCHAINS

#: The size limit of protocol buffers and flatbuffers, and so of most converters.
MOST_BYTES = 2 * 2**30
_HDF5 = b"\x89HDF\r\n\x1a\n"


KERAS = FileFormat("Keras", "a .keras model")
HDF5 = FileFormat("HDF5", "an HDF5 file")
ARRAYS = FileFormat("NumPy", "a file of NumPy arrays")
TEXT = FileFormat("text", "a text file")
#: The formats of converted models, each with its toolchain.
ARTIFACTS = {each.artifact: each for each in TOOLCHAINS.values() if each.artifact}


@dataclass(frozen=True)
class File:
    format: FileFormat
    #: For a part of a model, such as saved_model.pb, the whole.
    path: Path


def identify(path: Path) -> File:
    """Return the file with its format.

    Raise InputError if it is empty, cut short, too large or of no known format.
    """
    try:
        found = _identified(path)
        # Arrays are read in batches, and have a limit of their own.
        if found.format is not ARRAYS and (size := _size(found.path)) > MOST_BYTES:
            raise InputError(
                f"{path} has {size / 2**30:.1f} GiB, and the limit is {MOST_BYTES >> 30} GiB; "
                "check the model in parts"
            )
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from None
    return found


def _size(path: Path) -> int:
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())


def _identified(path: Path) -> File:
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is no regular file; save it to one first")
    start = b"" if path.is_dir() else first_bytes(path)
    if (path / "config.json").is_file() and (path / "metadata.json").is_file():
        return File(KERAS, path)
    if start.startswith(b"PK\x03\x04"):
        return File(_zipped(path), path)
    if start.startswith((b"\x93NUMPY", _HDF5)):
        return File(HDF5 if start.startswith(_HDF5) else ARRAYS, path)
    for each in ARTIFACTS:
        if whole := each.find(path, start):
            return File(each, whole)
    if (path / "checkpoint").is_file():
        raise weights_only(path)
    if path.is_dir():
        raise InputError(
            f"{path} is a folder, but holds no model; give the model's own file or folder"
        )
    if start[0] == 0x80 and start[1:2] in b"\x02\x03\x04\x05":
        raise InputError(
            f"{path} is a pickle, which kconform never opens; save it as .keras or .npz"
        )
    if start.startswith(b"\x08"):
        raise truncated(path)
    if b"\0" not in start and not _HDF5.startswith(start) and not b"PK\x03\x04".startswith(start):
        return File(TEXT, path)
    if path.suffix == ".index" or ".data-" in path.name:
        raise weights_only(path)
    raise InputError(
        f"{path} is damaged, or in no format that kconform reads; see docs/checking.md"
    )


def _zipped(path: Path) -> FileFormat:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except zipfile.BadZipFile:
        raise truncated(path) from None
    names = [member.filename for member in members]
    if all(name.endswith(".npy") for name in names):
        return ARRAYS
    if (size := sum(member.file_size for member in members)) > MOST_BYTES:
        raise InputError(f"{path} unpacks to {size / 2**30:.1f} GiB, past the limit of 2 GiB")
    if "config.json" in names:
        return KERAS
    if any(name.endswith(".pkl") for name in names):
        raise InputError(f"{path} holds a pickle, which kconform never opens; give a Keras model")
    raise InputError(f"{path} is a zip archive, but no .keras or .npz file; unpack it first")


def truncated(path: Path) -> InputError:
    return InputError(f"{path} is truncated or damaged; save or download it again")


def weights_only(path: Path) -> InputError:
    return InputError(
        f"{path} holds only weights; save the whole model with model.save(), "
        "or give a .py file whose build() loads them"
    )
