"""Has a worker on another back end do a task, since one process can have only one Keras."""

from __future__ import annotations

import pickle
import tempfile
from pathlib import Path
from typing import Any

from kconform.worker.server import ask_controller, imported


class NoAnswer(Exception):
    """The other worker refused the model as bad input, or was lost. The message says which."""

    def __init__(self, message: str, lost: bool) -> None:
        super().__init__(message)
        self.lost = lost


def called_on(backend: str, task: str, *arguments: Any) -> Any:
    """Call `module:function` in a worker on that back end, and return its result.

    The arguments and the result go through a file.
    """
    with tempfile.NamedTemporaryFile(suffix=".pickle") as file:
        path = Path(file.name)
        path.write_bytes(pickle.dumps((task, arguments)))
        reply = ask_controller(backend=backend, task=f"{__name__}:answer", path=file.name)
        if reply["problem"]:
            raise NoAnswer(reply["problem"], reply["lost"])
        return pickle.loads(path.read_bytes())


def answer(path: str) -> None:
    """Run the task that `called_on` wrote into this file, and replace it with the result."""
    task, arguments = pickle.loads(Path(path).read_bytes())
    result = imported(task)(*arguments)
    Path(path).write_bytes(pickle.dumps(result))
