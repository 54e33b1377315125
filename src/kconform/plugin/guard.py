"""Gives a clear message where a library no longer has a private part that kconform uses."""

from __future__ import annotations

import pkgutil
from importlib.metadata import version

import pytest


def require_private(distribution: str, purpose: str, *paths: str) -> None:
    """Raise a usage error unless each path, written as `module:attribute`, exists."""
    for path in paths:
        try:
            pkgutil.resolve_name(path)
        except (ImportError, AttributeError):
            raise pytest.UsageError(
                f"kconform needs {path} for {purpose}, and {distribution} {version(distribution)} "
                "does not have it; install the version in kconform's requirements/latest.txt"
            ) from None
