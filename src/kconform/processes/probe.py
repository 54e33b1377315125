"""Asks an interpreter which versions of the toolchains it has, and where."""

from __future__ import annotations

import inspect
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from kconform.backends import PACKAGES
from kconform.core.errors import InputError
from kconform.core.stack import Origin, Stack
from kconform.processes import probe_main
from kconform.processes.software_gpu import find_driver


def probe(python: str | None = None, software_gpu: bool = False) -> Stack:
    """Return the stack of an interpreter that can convert models."""
    stack = stack_of(python, software_gpu)
    if "tensorflow" not in stack.versions:
        raise InputError(f"{stack.python} has no TensorFlow; install it there, or change --python")
    return stack


def stack_of(python: str | None, software_gpu: bool) -> Stack:
    """Ask an interpreter for its versions, without importing any of the packages."""
    found = shutil.which(os.fspath(Path(python).expanduser())) if python else sys.executable
    if found is None:
        raise InputError(f"--python {python}: no such program; give an environment's bin/python")
    # Links are not resolved, since a virtual environment's python is a link to another Python.
    executable = str(Path(found).absolute())
    providers = {name: (each.binary, name, *each.also) for name, each in PACKAGES.items()}
    try:
        reply = subprocess.run(
            [executable, "-c", inspect.getsource(probe_main), json.dumps(providers)],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            check=True,
            timeout=60,
        )
        versions, origins, features, sources = json.loads(reply.stdout.splitlines()[-1])
        release = tuple(int(part) for part in versions["python"].split(".")[:2])
    except (OSError, subprocess.SubprocessError, ValueError, TypeError, LookupError):
        release = ()
    if release < (3, 10):
        raise InputError(f"{executable} is not a working Python 3.10 or later")
    broken = {
        name: f"{name} has no wheel for this platform and Python, so it lacks its compiled parts"
        for name in sources
    }
    driver = find_driver() if software_gpu else None
    loaded = {name: Origin(**fields) for name, fields in origins.items() if fields}
    return Stack(executable, versions, frozenset(features), broken, driver, loaded)
