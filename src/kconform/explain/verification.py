"""Runs a reproduction in a fresh process, to see that it fails for the reason that it claims."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from pathlib import Path

from kconform.explain.comparisons import CANNOT_TELL
from kconform.explain.script import START_SECONDS
from kconform.known.signatures import CUT
from kconform.results import Finding, Kind

_LIMIT = 3000


def verify(script: str, finding: Finding, python: str, timeout: float) -> tuple[str | None, str]:
    """Why the script does not reproduce the finding (None if it does), and what it printed."""
    inherited = {k: v for k, v in os.environ.items() if k != "TF_USE_LEGACY_KERAS"}
    with tempfile.TemporaryDirectory(prefix="kconform-") as folder:
        Path(folder, "repro.py").write_text(script, encoding="utf-8")
        try:
            done = subprocess.run(
                [python, "repro.py"],
                cwd=folder,
                env=inherited | {"TMPDIR": folder, "PYTHONHASHSEED": "0", "NO_COLOR": "1"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=timeout + 2 * START_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return "it did not end in time", ""
    sides = re.split(r"(?m)^(?=actual )", "".join(re.findall(r"(?ms)^expected .*", done.stdout)))
    printed = "\n".join(side.strip()[: _LIMIT // 2] for side in sides)
    _, raised, traceback = done.stderr.partition("Traceback (most recent call last):")
    if done.returncode == CANNOT_TELL and "cannot infer" in done.stdout:
        return "it needs macOS, since coremltools cannot infer this value", ""
    if done.returncode != 1:
        return f"it exits with status {done.returncode}", printed
    if finding.kind is Kind.ERROR:
        detail = finding.detail.removeprefix(CUT)
        if not _mentions(traceback, detail):
            return "it raises another error", _last_lines(traceback, folder)
        return None, f"expected no error\nactual   {detail}"
    if not re.search(r"(?m)^actual ", printed):
        return "it fails before it compares", _last_lines(traceback if raised else "", folder)
    if finding.kind is Kind.CRASH and "exit status -" not in printed:
        return "its process is not killed", printed
    return None, printed


def _mentions(traceback: str, detail: str) -> bool:
    """Whether it is that exception, with most of its words. Generated names may differ."""
    exception, _, message = detail.rpartition(" [in ")[0].partition(": ")
    words = set(re.findall(r"\b[A-Za-z]{4,}\b", message))
    return exception in traceback and sum(w in traceback for w in words) >= 0.8 * len(words)


def _last_lines(text: str, folder: str) -> str:
    return "\n".join(text.replace(folder, ".").strip().splitlines()[-6:])[-_LIMIT:]
