"""Puts into words what a worker is doing for one check or export, and how far it is."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from kconform.core.finding import Stage
from kconform.processes.pool import Pool

_STEPS = (
    "loading the model and running it in Keras",
    "converting it",
    "judging it on the samples",
    "searching the domain",
)
_LOADING, _CONVERTING, _JUDGING, _SEARCHING = range(len(_STEPS))


class Narrator:
    """Turns a worker's events into progress messages, such as `step 2 of 4, converting it`."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._step = _LOADING
        self._conversions = 0
        self._probes: set[str] = set()
        self._tell()

    def __call__(self, event: str, content: Mapping[str, Any]) -> None:
        stage = Stage(content["stage"]) if event == "stage" else None
        if event == "probes":
            self._step = _SEARCHING
            self._probes.update(map(str, content["probes"]))
        elif stage in (Stage.EXPORT, Stage.CONVERT) and self._step != _CONVERTING:
            self._step = _CONVERTING
            self._conversions += 1
        elif stage is Stage.RUN and self._step < _JUDGING:
            self._step = _JUDGING
        else:
            return
        self._tell()

    def _tell(self) -> None:
        text = f"step {self._step + 1} of {len(_STEPS)}, {_STEPS[self._step]}"
        if self._step == _SEARCHING:
            text += f" (probe {len(self._probes)})"
        elif self._conversions > 1:
            text += f" (try {self._conversions})"
        self._say(text)


@contextlib.contextmanager
def narrated(pool: Pool, subject: str, say: Callable[[str], None]) -> Iterator[None]:
    """Pass the pool's progress to `say` during the block, with the subject in front."""
    pool.listener = Narrator(lambda text: say(f"{subject}: {text}"))
    try:
        yield
    finally:
        pool.listener = None
