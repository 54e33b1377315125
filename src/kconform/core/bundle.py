"""What a bundle holds, as its bundle.json lists it. docs/bundles.md describes the format."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kconform.core.errors import InputError
from kconform.core.options import Options, frozen
from kconform.core.result import Result, Verdict

FORMAT = 1
MANIFEST = "bundle.json"
#: A worker describes each converted file in a file of this name, until the manifest is written.
WRITTEN = "written.json"


@dataclass(frozen=True)
class BundledFile:
    """One converted file in a bundle. Its paths are relative to the bundle's folder."""

    path: str
    #: The .npz file with its inputs, Keras' answers and the bounds.
    data: str
    toolchain: str
    #: How many loops the model runs, and how many the file holds.
    loops: tuple[int, int] | None = None
    #: Whether inputs are adapted to the file's own layout, dtypes and scales, as for an export.
    adapts: bool = False
    #: The name, scale and zero point of each quantized input and output.
    scales: tuple[tuple[str, float, int], ...] = ()
    #: Whether the model has an input with a dynamic size.
    dynamic: bool = False
    #: These identify the check that produced it, like the fields of the same names in `Result`.
    case: str = ""
    family: str = ""
    ops: tuple[str, ...] = ()
    route: str = ""
    options: Options = ()
    drawn: bool = False
    #: The devices to run it on.
    devices: tuple[str, ...] = ()
    #: For one of the suite's models: the JSON file from which `kconform import` builds it again.
    source: str | None = None

    def result(self, device: str, verdict: Verdict) -> Result:
        return Result(
            case=self.case,
            family=self.family,
            ops=self.ops,
            route=self.route,
            device=device,
            verdict=verdict,
            drawn=self.drawn,
            options=self.options,
        )


@dataclass(frozen=True)
class Manifest:
    #: The bundle's reports record this, so that they can be told from those of another bundle.
    id: str
    #: The command that wrote it, and the versions that it ran with.
    command: str
    versions: Mapping[str, str]
    files: list[BundledFile] = field(default_factory=list)
    #: The SHA-256 of everything in the bundle, by path.
    checksums: Mapping[str, str] = field(default_factory=dict)


def bundled_file(fields: Mapping[str, Any]) -> BundledFile:
    return BundledFile(**dict(frozen(fields)))


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        data = json.loads(path.read_bytes())
        if (number := data.pop("format")) != FORMAT:
            raise InputError(f"{path} has format {number}; this kconform reads {FORMAT}")
        return Manifest(**data | {"files": [bundled_file(each) for each in data["files"]]})
    except FileNotFoundError:
        raise InputError(f"{folder} is not a bundle; give the folder with {MANIFEST}") from None
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is cut short or damaged ({error}); copy it again") from None


def checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()
