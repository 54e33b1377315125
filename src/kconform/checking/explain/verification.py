"""Runs a reproduction in a fresh process, to see that it fails for the reason that it claims."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from kconform.checking.explain.script import START_SECONDS
from kconform.checking.explain.script_endings import CANNOT_TELL
from kconform.core.backend import Framework
from kconform.core.disk import nameless_file, require_room
from kconform.core.errors import WorkerLost
from kconform.core.finding import Finding, Kind
from kconform.processes.pool import Pool
from kconform.processes.supervisor import TRIES, Supervisor, from_outside, scratch_folder

#: The most characters of a script's output that are kept.
_LIMIT = 3000
#: The share of an error's words that a script's traceback must have to count as the same error.
_LEAST_SHARE_OF_WORDS = 0.8


class ScriptRun(NamedTuple):
    #: Why the script does not reproduce the finding, or None if it does.
    problem: str | None
    output: str = ""
    #: Whether the problem is this machine's, so that the script may work on another.
    untestable: bool = False
    #: Whether it ran to its end, and found nothing wrong.
    passed: bool = False


def verify(
    script: str, finding: Finding, python: str, timeout: float, allow_listening: bool = False
) -> ScriptRun:
    """Run the script with this interpreter, and return whether it shows the finding."""
    command = [python, "repro.py"]
    if allow_listening:
        command.append("--allow-listening")
    with scratch_folder() as place:
        folder = str(place)
        (place / "repro.py").write_text(script, encoding="utf-8")
        for _ in range(TRIES):
            done = _run(place, command, timeout + 2 * START_SECONDS)
            if done is None:
                return ScriptRun("it did not end in time")
            # The script of a crash or a hang does its work in a child.
            child = re.search(r"(?m)^actual +exit status (-\d+)$", done.stdout)
            if not from_outside(int(child[1]) if child else done.returncode):
                break
        else:
            return ScriptRun(
                f"it was killed from outside {TRIES} times, perhaps for lack of memory"
            )
    printed = _sides(done.stdout)
    _, raised, traceback = done.stderr.partition("Traceback (most recent call last):")
    gap = re.search(r"(?m)^cannot tell: (.*)", done.stdout)
    if done.returncode == CANNOT_TELL and gap:
        return ScriptRun(gap[1], untestable=True)
    if done.returncode != 1:
        return ScriptRun(
            f"it exits with status {done.returncode}", printed, passed=not done.returncode
        )
    if finding.kind is Kind.ERROR:
        if not _mentions(traceback, finding):
            return ScriptRun("it raises another error", _last_lines(traceback, folder))
        return ScriptRun(None, f"expected no error\nactual   {finding.actual}")
    if not re.search(r"(?m)^actual ", printed):
        return ScriptRun(
            "it fails before it compares", _last_lines(traceback if raised else "", folder)
        )
    if finding.kind is Kind.CRASH and "exit status -" not in printed:
        return ScriptRun("its process is not killed", printed)
    return ScriptRun(None, printed)


def verify_forked(script: str, pool: Pool, framework: Framework) -> ScriptRun | None:
    """Run the script in a new worker, which is quicker since it has done its imports.

    Return None unless the script shows a difference there.
    """
    try:
        ended = pool.ask(
            "kconform.worker.script:run", {"script": script}, framework, throwaway=True
        )
    except WorkerLost:
        return None
    if ended is None:
        return None
    status, printed = ended
    if status != 1 or not re.search(r"(?m)^actual ", printed):
        return None
    return ScriptRun(None, _sides(printed))


def _sides(output: str) -> str:
    """Return what a script printed as expected and as actual, each cut to a limit."""
    sides = re.split(r"(?m)^(?=actual )", "".join(re.findall(r"(?ms)^expected .*", output)))
    return "\n".join(side.strip()[: _LIMIT // 2] for side in sides)


def _run(
    folder: Path, command: list[str], timeout: float
) -> subprocess.CompletedProcess[str] | None:
    """Run the command under a supervisor. Return None if it runs out of time."""
    inherited = {k: v for k, v in os.environ.items() if k != "TF_USE_LEGACY_KERAS"}
    environment = inherited | {"PYTHONHASHSEED": "0", "NO_COLOR": "1"}
    with Path(os.devnull).open() as nothing, nameless_file() as out, nameless_file() as err:
        streams = [stream.fileno() for stream in (nothing, out, err)]
        supervisor = Supervisor(command, streams, environment, cwd=folder)
        try:
            status = supervisor.wait(timeout)
            out.seek(0)
            err.seek(0)
            stdout, stderr = (stream.read().decode(errors="replace") for stream in (out, err))
            require_room(stderr)
        finally:
            supervisor.end()
    stderr = stderr.replace(str(supervisor.folder), ".")
    return None if status is None else subprocess.CompletedProcess(command, status, stdout, stderr)


def _mentions(traceback: str, finding: Finding) -> bool:
    """Return whether the traceback has the finding's exception, and most of its words.

    Generated names may differ between two runs.
    """
    exception = finding.exception or ""
    message = finding.actual.removeprefix(exception).rpartition(" [in ")[0]
    words = set(re.findall(r"\b[A-Za-z]{4,}\b", message))
    shared = sum(word in traceback for word in words)
    return exception in traceback and shared >= _LEAST_SHARE_OF_WORDS * len(words)


def _last_lines(text: str, folder: str) -> str:
    return "\n".join(text.replace(folder, ".").strip().splitlines()[-6:])[-_LIMIT:]
