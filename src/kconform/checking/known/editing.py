"""Changes the version ranges in a known-issue file, and keeps its comments and its layout."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomlkit

from kconform.core.errors import InputError


def set_versions(path: Path, changes: Mapping[str, Mapping[str, str]]) -> None:
    """Set the version ranges that `changes` gives by entry id. The file is replaced atomically."""
    document = tomlkit.parse(path.read_bytes().decode("utf-8-sig"))
    for entry, inherited in _entries(document):
        if entry["id"] not in changes:
            continue
        if "versions" in entry:
            entry["versions"].update(changes[entry["id"]])
        else:
            versions = tomlkit.inline_table()
            versions.update({**inherited, **changes[entry["id"]]})
            entry["versions"] = versions
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            new = Path(shutil.copy(target, folder))
            new.write_bytes(document.as_string().encode())
            new.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _entries(document: Any) -> Iterator[tuple[Any, Mapping[str, str]]]:
    """Yield each entry of the file, with the versions that it inherits if it is a table's row."""
    for entry in document.get("issue", ()):
        yield entry, {}
    for table in document.get("unsupported", ()):
        for row in table["rows"]:
            yield row, table["versions"].unwrap()
