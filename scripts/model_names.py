"""The command line of a script that takes some of its models by name."""

from __future__ import annotations

import argparse
from collections.abc import Collection


def named_models(description: str, models: Collection[str]) -> list[str]:
    """Return the names that were given, or else all."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar="MODEL", help=", ".join(models))
    names = parser.parse_args().names or list(models)
    if unknown := [name for name in names if name not in models]:
        parser.error(f"no model is called {unknown[0]}")
    return names
