"""Boils a toolchain's exception down to one line that a known issue can match."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from kconform.core.errors import InputError

LIMIT = 700

_NOISE = [
    r"\x1b\[[0-9;]*m",
    # Stack frames that AutoGraph, Keras and TensorFlow put into their messages.
    r'(?m)^\s*File "[^\n]*", line \d+.*(?:\n {8}.*)?$',
    r"in user code:|Detected at node .* defined at \(most recent call last\):",
    r"<stack traces unavailable>|Exception encountered when calling [\w.]+\(\)\.",
    r"(?s)Arguments received by .*",
    r"(?s)Full object config: .*",
    # MLIR's source locations.
    r"(?m)^<unknown>:0: note: .*$",
    r"(?m)loc\(.*\):(?= )|<unknown>:0:",
    r"\{\{function_node \S+\}\}",
]


def summarize(error: BaseException) -> str:
    """Return the error's type and message on one line, without stack frames or temporary paths."""
    message = str(error)
    for pattern in _NOISE:
        message = re.sub(pattern, " ", message)
    message = re.sub(re.escape(tempfile.gettempdir()) + r"(/tmp\w+)*", "<tmp>", message)
    message = " ".join(message.split())
    if len(message) > LIMIT:
        message = f"{message[: LIMIT // 2]} ... {message[-LIMIT // 2 :]}"
    prefix = f"{type(error).__name__}: "
    return (prefix + message.removeprefix(prefix)).removesuffix(": ")


def origin(error: BaseException) -> str:
    """Return the name of the function that raised. It tells one bare IndexError from another."""
    return traceback.extract_tb(error.__traceback__)[-1].name


@contextlib.contextmanager
def reading(path: str) -> Iterator[None]:
    """Turn an error while a user's artifact is opened into an InputError.

    Damage to the file is bad input, and never a finding.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{Path(path).resolve()} is truncated or damaged ({summarize(error)[:200]}); "
            "save or download it again"
        ) from None


def out_of_memory(error: BaseException) -> bool:
    """Return whether the error, or its cause, means that memory ran out.

    This goes by the message. Runtimes have no type for it, and TensorFlow's ResourceExhaustedError
    is also raised for a full disk.
    """
    said = re.search("std::bad_alloc|(Cannot|Failed to) allocate memory|OOM when", str(error))
    cause = error.__cause__
    return bool(isinstance(error, MemoryError) or said or (cause and out_of_memory(cause)))


def printed() -> Callable[[], str]:
    """Return a function that reads what was printed after this call, from stderr's file."""
    start = os.fstat(2).st_size
    return lambda: os.pread(2, os.fstat(2).st_size - start, start).decode(errors="replace")
