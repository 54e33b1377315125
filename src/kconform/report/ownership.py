"""Decides when kconform may write to a report folder, and removes only what it wrote itself."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from kconform.checking.explain.explanation import Explanation
from kconform.core.errors import InputError
from kconform.report.issue_text import issue_text
from kconform.report.reading import REPLAY, RESULTS, is_report, read_explanation

_OURS = ("run.json", RESULTS, "findings", "index.html", REPLAY)


def check_writable(path: Path) -> None:
    """Raise an InputError if a report cannot be written here, or would overwrite other files."""
    existing = next(
        folder for folder in (path, *path.absolute().parents) if os.path.lexists(folder)
    )
    if not existing.is_dir():
        raise InputError(f"cannot write a report to {path}: {existing} is not a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"cannot write a report to {path}: {existing} is not writable")
    taken = [name for name in _OURS if (path / name).exists()]
    if taken and not is_report(path):
        raise InputError(
            f"{path / taken[0]} is not part of a kconform report and would be overwritten; "
            "choose another --report-dir"
        )


@contextlib.contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Lock the folder against other runs. The lock ends with this process, however that ends.

    Folders that were made for the lock are removed afterwards, if they are still empty.
    """
    check_writable(path)
    new = [folder for folder in (path, *path.parents) if not folder.exists()]
    try:
        path.mkdir(parents=True, exist_ok=True)
        handle = os.open(path, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"cannot write a report to {path}: {error.strerror}") from None
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(handle)
        raise InputError(
            f"another run is writing to {path}; wait for it, or choose another --report-dir"
        ) from None
    except OSError:
        # Some network file systems have no locks for folders.
        pass
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            for folder in new:
                folder.rmdir()
        os.close(handle)


def require_outside(path: Path, inputs: Iterable[Path]) -> None:
    """Raise an InputError if an input lies among the findings that a new report would remove."""
    findings = (path / "findings").resolve()
    for each in inputs:
        if each.resolve().is_relative_to(findings):
            raise InputError(
                f"{each} is part of the report in {path}, which this run would replace; "
                "choose another --report-dir"
            )


def finding_files(explanation: Explanation, run: Mapping[str, Any]) -> dict[str, str]:
    """Return the text of each file that a finding's folder holds beside finding.json, by name."""
    files = {"worker.log": explanation.log}
    if explanation.script:
        files["repro.py"] = explanation.script
        files["issue.md"] = issue_text(explanation, run)
    elif explanation.source:
        files["case.py"] = explanation.source
    return files


def remove_findings(path: Path, run: Mapping[str, Any]) -> None:
    """Remove an earlier report's findings. Added files stay, and edited ones are renamed."""
    for record in sorted(path.glob("findings/**/finding.json"), reverse=True):
        try:
            written = finding_files(read_explanation(record), run)
        except (InputError, LookupError):
            written = {}
        for name in ("worker.log", "repro.py", "issue.md", "case.py"):
            if not (file := record.with_name(name)).is_file():
                continue
            if name in written and file.read_bytes() == written[name].encode(errors="replace"):
                file.unlink()
            else:
                others = (file.with_stem(f"{file.stem}-edited-{n}") for n in itertools.count(1))
                file.rename(next(other for other in others if not other.exists()))
        record.unlink()
    for folder in sorted(path.glob("findings/**/"), reverse=True):
        with contextlib.suppress(OSError):
            folder.rmdir()
