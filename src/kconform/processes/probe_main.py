"""Prints the versions and origins of an interpreter's packages, without importing any of them.

The workers' interpreter runs this file's source, so it cannot import kconform. The argument is JSON
that gives each package's compiled file and its distributions.
"""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import json
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path

_DRIVERS = {
    "nvidia": ("nvidiactl", "dxg"),
    "render": ("dri/render*", "kfd", "dxg", "mali*"),
    "accel": ("accel/*", "fastrpc*"),
}


def origin_of(package: str, installed: metadata.Distribution) -> dict[str, object] | None:
    """Return the fields of an Origin, for the files that an import would really load."""
    spec = importlib.util.find_spec(package.replace("-", "_"))
    if spec is None or spec.origin is None:
        return None
    folder = Path(spec.origin).resolve().parent
    recorded = installed.read_text("RECORD") or ""
    in_place = folder.parent == Path(str(installed.locate_file(""))).resolve()
    if in_place and f"{folder.name}/__init__.py" in recorded:
        built = json.loads(installed.read_text("direct_url.json") or "{}")
        commit = built.get("vcs_info", {}).get("commit_id")
        digest = _digest(folder) if "dir_info" in built else None
        return {"path": str(folder), "commit": commit, "digest": digest}
    # A folder may lie inside another project's checkout without being part of it.
    tracked = _git(folder, "ls-files", "__init__.py")
    commit = _git(folder, "rev-parse", "HEAD") if tracked else None
    unchanged = commit and not _git(folder, "status", "--porcelain", ".")
    return {"path": str(folder), "commit": commit, "digest": None if unchanged else _digest(folder)}


def _git(folder: Path, *args: str) -> str | None:
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "--no-optional-locks", "-C", str(folder), *args]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    return None


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(folder.rglob("*.py")):
        with contextlib.suppress(OSError):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


def main() -> None:
    # As in a worker, the present folder is not searched.
    sys.path[:] = [entry for entry in sys.path if entry]
    versions = {"python": platform.python_version()}
    origins = {}
    # The packages that were installed without their compiled file.
    sources = []
    for package, (binary, *distributions) in json.loads(sys.argv[1]).items():
        for name in distributions:
            with contextlib.suppress(metadata.PackageNotFoundError):
                found = metadata.distribution(name)
                if package not in versions:
                    origins[package] = origin_of(package, found)
                    versions[package] = found.version
                recorded = found.read_text("RECORD") if binary else None
                if recorded and binary not in recorded:
                    sources.append(package)
    devices = Path("/dev")
    features = [n for n, files in _DRIVERS.items() if any(list(devices.glob(f)) for f in files)]
    print(json.dumps([versions, origins, [sys.platform, *features], sources]))


if __name__ == "__main__":
    main()
