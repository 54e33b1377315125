"""Runs a reproduction as the main program of a worker that is then thrown away."""

from __future__ import annotations

import contextlib
import io
import os
import runpy
import sys
import tempfile
from pathlib import Path


def run(script: str) -> tuple[int, str] | None:
    """Run the script, and return its exit status and what it printed, or None if it raised."""
    os.chdir(tempfile.mkdtemp())
    sys.argv = ["repro.py"]
    Path("repro.py").write_text(script, encoding="utf-8")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            runpy.run_path("repro.py", run_name="__main__")
        except SystemExit as end:
            return (end.code, printed.getvalue()) if isinstance(end.code, int) else None
        except Exception:
            return None
    return 0, printed.getvalue()
