"""Says which package keeps a toolchain from importing, and what to install."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import metadata

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name


@dataclass(frozen=True)
class FailedImport:
    """A worker's report of an import that raised."""

    task: str
    error: str
    #: The installed packages that the import went through, the outermost first.
    packages: list[str]
    #: What those require, and the version of every installed package.
    requirements: list[str]
    installed: dict[str, str]
    python_version: str

    def advice(self, python: str) -> str:
        """Return a message that names the broken package, and a pip command to fix it."""
        if not self.packages:
            return f"{python} cannot import {self.task}: {self.error}"
        package = self.packages[0]
        start = f"{package} {self._version(package)} does not import ({self.error})"
        install = f"{shlex.quote(python)} -m pip install"
        unmet = list(self._unmet(self.requirements)) or self._unmet_in_kconform()
        if not unmet:
            pinned = f"{package}=={self._version(package)}"
            return f"{start}; install it again: {install} --force-reinstall {shlex.quote(pinned)}"
        present = (f"{each.name} {self._version(each.name) or 'missing'}" for each in unmet)
        wanted = shlex.join(f"{each.name}{each.specifier}" for each in unmet)
        return f"{start}; it does not work with {' and '.join(present)}, so run: {install} {wanted}"

    def _unmet_in_kconform(self) -> list[Requirement]:
        """Return kconform's own unmet requirements on the dependencies of these packages.

        kconform sets some version bounds that the packages themselves lack.
        """
        needed = {canonicalize_name(each.name) for each in self._parsed(self.requirements)}
        own: list[str] = []
        with contextlib.suppress(metadata.PackageNotFoundError):
            own = metadata.requires("kconform") or []
        return [each for each in self._unmet(own) if canonicalize_name(each.name) in needed]

    def _unmet(self, lines: Iterable[str]) -> Iterator[Requirement]:
        for requirement in self._parsed(lines):
            version = self._version(requirement.name)
            if version is None or not requirement.specifier.contains(version, prereleases=True):
                yield requirement

    def _parsed(self, lines: Iterable[str]) -> Iterator[Requirement]:
        """Yield the requirements that hold for the worker's Python, without any extra."""
        release = ".".join(self.python_version.split(".")[:2])
        environment = {"python_version": release, "python_full_version": self.python_version}
        for line in lines:
            with contextlib.suppress(InvalidRequirement):
                requirement = Requirement(line)
                if not requirement.marker or requirement.marker.evaluate(environment):
                    yield requirement

    def _version(self, package: str) -> str | None:
        versions = {canonicalize_name(name): version for name, version in self.installed.items()}
        return versions.get(canonicalize_name(package))
