"""Tells what a file or folder is from its content, whatever it is called."""

from __future__ import annotations

import os
import zipfile
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import BinaryIO

from kconform.core.errors import InputError

#: Protocol buffers and flatbuffers, and so most converters, end here.
MOST_BYTES = 2 * 2**30
_HDF5 = b"\x89HDF\r\n\x1a\n"


class Format(Enum):
    KERAS = "a .keras model"
    HDF5 = "an HDF5 file"
    SAVED_MODEL = "a SavedModel"
    ONNX = "an ONNX model"
    LITERT = "a LiteRT model"
    COREML = "a Core ML package"
    OPENVINO = "an OpenVINO model"
    ARRAYS = "a file of NumPy arrays"
    TEXT = "a text file"


@dataclass(frozen=True)
class File:
    format: Format
    #: For a part of a model, such as saved_model.pb, the whole.
    path: Path


def identify(path: Path) -> File:
    """Raises InputError for whatever is empty, cut short, too large or of no known format."""
    try:
        found = _folder(path) if path.is_dir() else _file(path)
        if (size := _size(found.path)) > MOST_BYTES:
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


def _folder(path: Path) -> File:
    if (path / "config.json").is_file() and (path / "metadata.json").is_file():
        return File(Format.KERAS, path)
    if (path / "saved_model.pb").is_file():
        _check_start(path / "saved_model.pb")
        return File(Format.SAVED_MODEL, path)
    if (path / "Manifest.json").is_file():
        return File(Format.COREML, path)
    if (path / "checkpoint").is_file():
        raise weights_only(path)
    raise InputError(f"{path} is a folder, but holds no model; give the model's own file or folder")


def _check_start(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(4096)
    if not start:
        raise InputError(f"{path} is empty; save or download it again")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the file itself; run `git lfs pull`")
    return start


def _file(path: Path) -> File:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is no regular file; save it to one first")
    start = _check_start(path)
    if start.startswith(b"PK\x03\x04"):
        return File(_zipped(path), path)
    if start.startswith(b"\x93NUMPY"):
        return File(Format.ARRAYS, path)
    if start.startswith(_HDF5):
        return File(Format.HDF5, path)
    if start[4:8] == b"TFL3":
        return File(Format.LITERT, path)
    if start.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"<") and b"<net " in start:
        return File(Format.OPENVINO, path)
    if path.name == "saved_model.pb":
        return _folder(path.parent)
    if path.suffix.lower() == ".bin" and path.with_suffix(".xml").is_file():
        return _file(path.with_suffix(".xml"))
    if start[0] == 0x80 and start[1:2] in b"\x02\x03\x04\x05":
        raise InputError(
            f"{path} is a pickle, which kconform never opens; save it as .keras or .npz"
        )
    if start.startswith(b"\x08"):
        return File(_protocol_buffer(path), path)
    if b"\0" not in start and not _HDF5.startswith(start) and not b"PK\x03\x04".startswith(start):
        return File(Format.TEXT, path)
    if path.suffix == ".index" or ".data-" in path.name:
        raise weights_only(path)
    raise InputError(
        f"{path} is damaged, or in no format that kconform reads; see docs/checking.md"
    )


def _zipped(path: Path) -> Format:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except zipfile.BadZipFile:
        raise truncated(path) from None
    if (size := sum(member.file_size for member in members)) > MOST_BYTES:
        raise InputError(f"{path} unpacks to {size / 2**30:.1f} GiB, past the limit of 2 GiB")
    names = [member.filename for member in members]
    if "config.json" in names:
        return Format.KERAS
    if all(name.endswith(".npy") for name in names):
        return Format.ARRAYS
    if any(name.endswith(".pkl") for name in names):
        raise InputError(f"{path} holds a pickle, which kconform never opens; give a Keras model")
    raise InputError(f"{path} is a zip archive, but no .keras or .npz file; unpack it first")


def _protocol_buffer(path: Path) -> Format:
    """Walks the top-level fields, which also finds a file that ends too early."""
    fields: set[int] = set()
    size = path.stat().st_size
    with path.open("rb") as file:
        while file.tell() < size and len(fields) < 64:
            number, kind = divmod(_varint(file, path), 8)
            if not number or kind not in (0, 2):
                raise truncated(path)
            length = _varint(file, path)
            if kind == 2 and (length > size or file.seek(length, os.SEEK_CUR) > size):
                raise truncated(path)
            fields.add(number)
    if 7 in fields:
        return Format.ONNX
    if max(fields) >= 200:
        raise InputError(
            f"{path} is a bare .mlmodel; give an .mlpackage, which holds an ML Program"
        )
    raise truncated(path)


def _varint(file: BinaryIO, path: Path) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise truncated(path)


def truncated(path: Path) -> InputError:
    return InputError(f"{path} is truncated or damaged; save or download it again")


def weights_only(path: Path) -> InputError:
    return InputError(
        f"{path} holds only weights; save the whole model with model.save(), "
        "or give a .py file whose build() loads them"
    )
