"""A throwaway environment, in which uv swaps one package for its other releases."""

from __future__ import annotations

import importlib.util
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from packaging.version import Version

from kconform.backends import PACKAGES
from kconform.core.errors import InputError


class NotInstalled(Exception):
    """A uv command failed. The message is uv's own."""


class Environment:
    def __init__(self, folder: Path, python: str) -> None:
        if importlib.util.find_spec("uv") is None:
            raise InputError(f"bisect needs uv; run: {sys.executable} -m pip install uv")
        self.python = str(folder / "bin" / "python")
        try:
            _uv("venv", "--no-project", "--no-python-downloads", f"--python={python}", str(folder))
        except NotInstalled as error:
            raise InputError(f"{error}; name an interpreter with --python") from None

    def install(self, versions: Mapping[str, str | None]) -> None:
        """Install exactly these packages and their dependencies. A version of None means any."""
        wanted = [requirement(package, version) for package, version in versions.items()]
        self._pip("install", "--exact", *wanted)

    def swap(self, package: str, version: str) -> None:
        """Change that package alone, whatever it and the others say that they need."""
        self._pip("uninstall", package, *PACKAGES[package].also)
        self._pip("install", "--no-deps", requirement(package, version))

    def newest(self, package: str, bounds: str = "", nightly: bool = False) -> str | None:
        """Return the newest release within the bounds that has a wheel for this Python."""
        wanted = f"{_nightly_name(package) if nightly else package}{bounds}"
        options = (
            "--no-deps",
            "--no-header",
            "--no-annotate",
            f"--prerelease={'allow' if nightly else 'disallow'}",
        )
        try:
            return self._pip("compile", "-", *options, given=wanted).strip().rpartition("==")[2]
        except NotInstalled as error:
            if "No solution found" in str(error):
                return None
            raise InputError(f"cannot list the releases of {package}: {error}") from None

    def between(self, package: str, older: str, newer: str) -> list[str]:
        """Return the releases from the older to the newer, with both ends."""
        nightly = all(Version(end).is_devrelease for end in (older, newer))
        releases = [newer]
        while found := self.newest(package, f">{older},<{Version(releases[-1]).public}", nightly):
            releases.append(found)
        return [older, *reversed(releases)]

    def _pip(self, command: str, *args: str, given: str = "") -> str:
        # Building a release from its source would run its code, and take hours for a runtime.
        wheels = [] if command == "uninstall" else ["--only-binary=:all:"]
        return _uv("pip", command, f"--python={self.python}", *wheels, *args, given=given)


def requirement(package: str, version: str | None) -> str:
    if version is None:
        return package
    return f"{_nightly_name(package) if Version(version).is_devrelease else package}=={version}"


def _nightly_name(package: str) -> str:
    return next((name for name in PACKAGES[package].also if "nightly" in name), package)


def _uv(*args: str, given: str = "") -> str:
    command = [sys.executable, "-m", "uv", "--quiet", *args]
    done = subprocess.run(command, input=given, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise NotInstalled(" ".join(done.stderr.split()))
    return done.stdout
