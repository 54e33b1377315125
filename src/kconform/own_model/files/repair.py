"""Mends, in a copy, the .keras files that Keras once wrote and no longer reads."""

from __future__ import annotations

import shutil
import zipfile
import zlib
from pathlib import Path

from kconform.core.disk import require_room
from kconform.own_model.files.formats import truncated

_WEIGHTS, _CONFIG = "model.weights.h5", "config.json"
#: Early releases of Keras 3 wrote this name for `Orthogonal`, in every recurrent layer.
_OLD_NAME = b'"OrthogonalInitializer"'


def repaired(path: Path, staging: Path) -> Path:
    """Return a repaired copy of the file, or the file itself if it needs no repair."""
    # Imported here, since no other command should wait for it.
    import h5py

    try:
        with zipfile.ZipFile(path) as archive:
            config = archive.read(_CONFIG)
            joined = []
            if _WEIGHTS in archive.namelist():
                with h5py.File(archive.open(_WEIGHTS), "r") as weights:
                    # On Windows, Keras 2 joins the names of a layer's groups with backslashes.
                    joined = [name for name in weights if "\\" in name]
            if not joined and _OLD_NAME not in config:
                return path
            folder = staging / "repaired"
            archive.extractall(folder)
    except (OSError, zipfile.BadZipFile, zlib.error) as error:
        require_room(str(error))
        raise truncated(path) from None
    (folder / _CONFIG).write_bytes(config.replace(_OLD_NAME, b'"Orthogonal"'))
    if joined:
        with h5py.File(folder / _WEIGHTS, "r+") as weights:
            for name in joined:
                for child in list(weights[name]):
                    weights.move(f"{name}/{child}", "/".join([*name.split("\\"), child]))
                del weights[name]
    return zipped(folder, staging)


def zipped(folder: Path, staging: Path) -> Path:
    archive = shutil.make_archive(str(staging / "packed"), "zip", folder)
    return Path(archive).replace(staging / "model.keras")
