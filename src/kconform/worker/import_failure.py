"""Describes a failed import, so that the controller can say which package is at fault."""

from __future__ import annotations

import platform
import traceback
from importlib import metadata
from typing import Any

from kconform.worker.messages import summarize


class ImportFailure(Exception):
    def __init__(self, task: str, error: BaseException) -> None:
        super().__init__(task)
        self._task = task
        self._error = error

    def to_json(self) -> dict[str, Any]:
        """Return the fields of a `FailedImport`."""
        packages = self._packages()
        installed = {each.name: each.version for each in metadata.distributions() if each.name}
        return {
            "task": self._task,
            "error": summarize(self._error),
            "packages": packages,
            "requirements": [line for name in packages for line in metadata.requires(name) or ()],
            "installed": installed,
            "python_version": platform.python_version(),
        }

    def _packages(self) -> list[str]:
        """Return the installed packages that the import went through, the outermost first."""
        frames = traceback.walk_tb(self._error.__traceback__)
        modules = [frame.f_globals.get("__name__", "") for frame, _ in frames]
        if isinstance(self._error, ImportError) and self._error.name:
            modules.append(self._error.name)
        providers = metadata.packages_distributions()
        names = (name for module in modules for name in providers.get(module.split(".")[0], ()))
        return [name for name in dict.fromkeys(names) if name != "kconform"]
