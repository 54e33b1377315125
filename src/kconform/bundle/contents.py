"""Verifies a bundle's checksums, and finds the files to judge."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from kconform.core.bundle import BundledFile, Manifest, checksum
from kconform.core.errors import InputError
from kconform.core.files import first_bytes
from kconform.core.toolchain import Toolchain
from kconform.toolchains import TOOLCHAINS


@dataclass(frozen=True)
class FileToJudge:
    file: BundledFile
    path: Path
    #: Whether it is byte for byte what the bundle was made with.
    original: bool


def files_to_judge(bundle: Path, manifest: Manifest, other: Path | None) -> list[FileToJudge]:
    """Return the bundle's files, or `other` in their place. Raise if the bundle is damaged."""
    changed = set()
    for name, expected in manifest.checksums.items():
        try:
            if checksum(bundle / name) != expected:
                changed.add(PurePosixPath(name))
        except OSError as error:
            raise InputError(f"{bundle / name}: {error.strerror}; copy the bundle again") from None
    files = []
    for file in manifest.files:
        own = {name for name in changed if _is_part_of(name, file)}
        files.append(FileToJudge(file, bundle / file.path, original=not own))
        changed -= own
    if changed:
        raise InputError(f"{bundle / min(changed)} is cut short or changed; copy the bundle again")
    return [_in_their_place(other, manifest)] if other else files


def _is_part_of(name: PurePosixPath, file: BundledFile) -> bool:
    """Return whether a path in the bundle belongs to this converted model itself.

    A user may replace the model, which is then judged as it is, but not its test data.
    """
    folder = PurePosixPath(file.path).parent
    return name.is_relative_to(folder) and not name.parent.name.startswith("test_data_set_")


def _in_their_place(path: Path, manifest: Manifest) -> FileToJudge:
    """Return the user's file, paired with the test data of the bundled file that suits it best."""
    if len({file.case for file in manifest.files}) > 1:
        raise InputError("this bundle holds many models, so no one FILE can take their place")
    toolchain, whole = _format_of(path)
    # Prefer the same toolchain, and then a file with dynamic sizes over one with fixed sizes.
    files = sorted(manifest.files, key=lambda f: (f.toolchain != toolchain.name, not f.dynamic))
    file = files[0]
    if file.toolchain != toolchain.name:
        route = next(each for each in toolchain.routes if each.main)
        file = replace(file, toolchain=toolchain.name, route=route.name, scales=())
    devices = tuple(device.name for device in toolchain.devices)
    return FileToJudge(replace(file, adapts=True, devices=devices), whole, original=False)


def _format_of(path: Path) -> tuple[Toolchain, Path]:
    """Return the toolchain that runs the file, and the model of which it may be a part."""
    try:
        start = b"" if path.is_dir() else first_bytes(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    formats = {
        each: each.artifact for each in TOOLCHAINS.values() if each.portable and each.artifact
    }
    for toolchain, kind in formats.items():
        if whole := kind.find(path, start):
            return toolchain, whole.absolute()
    names = ", ".join(kind.name for kind in formats.values())
    raise InputError(f"{path} is cut short, or in none of these formats: {names}")
