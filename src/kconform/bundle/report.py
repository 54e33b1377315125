"""Writes the report folder of a `verify.py` run, which `kconform report` and `diff` take."""

from __future__ import annotations

import contextlib
import json
import platform
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from kconform.core.bundle import Manifest
from kconform.core.disk import write_whole
from kconform.core.errors import InputError
from kconform.core.stack import Stack
from kconform.processes.description import describe_run

_RUN, _RESULTS, _PAGE = "run.json", "results.jsonl", "index.html"


class VerifyReport:
    """Writes results as they come. An earlier report in the folder stays until the first one."""

    def __init__(self, path: Path, manifest: Manifest, stack: Stack) -> None:
        _require_free(path)
        self._path = path
        name = f"{platform.system()} {platform.machine()}"
        self._run = describe_run(stack, command="verify", stack=name, bundle=manifest.id)
        # The converters are those that made the files, and the runtimes are this machine's.
        self._run["versions"] = {**manifest.versions, **stack.versions}
        self.lines: list[Mapping[str, Any]] = []

    def add(self, line: Mapping[str, Any]) -> None:
        with self._writing():
            if not self.lines:
                self._path.mkdir(parents=True, exist_ok=True)
                self._write_run(complete=False, stopped="interrupted")
                (self._path / _PAGE).unlink(missing_ok=True)
            with (self._path / _RESULTS).open("a" if self.lines else "w", encoding="utf-8") as file:
                file.write(json.dumps(line) + "\n")
        self.lines.append(line)

    def finish(self) -> None:
        with self._writing():
            self._write_run(complete=True, stopped=None, lines={_RESULTS: len(self.lines)})

    def _write_run(self, **fields: Any) -> None:
        write_whole(self._path / _RUN, json.dumps(self._run | fields, indent=2) + "\n")

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot write a report to {self._path}: {error.strerror}") from None


def _require_free(path: Path) -> None:
    """Raise InputError if the folder holds a report, unless a `verify.py` wrote that."""
    taken = [name for name in (_RUN, _RESULTS, _PAGE, "findings") if (path / name).exists()]
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        if (
            json.loads((path / _RUN).read_bytes())["command"] == "verify"
            and "findings" not in taken
        ):
            return
    if taken:
        raise InputError(f"{path / taken[0]} would be overwritten; choose another --report-dir")
