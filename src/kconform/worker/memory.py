"""Keeps the garbage collector away from the models that a worker holds on to.

Core ML's converter collects three times for each model. A pass over all that is kept would take
longer than the conversion itself.
"""

from __future__ import annotations

import gc

#: What is frozen is never freed, so it is thawed once this much of it has been let go.
_MOST_MODELS, _MOST_PARAMETERS = 48, 5_000_000
#: Tracing makes objects by the thousand, and few of them are garbage before the check ends.
_OBJECTS_BETWEEN_PASSES = 200_000

_dropped: list[int] = []


def note_dropped(parameters: int) -> None:
    _dropped.append(parameters)


def settle() -> None:
    """Between checks: free the last one's garbage, and freeze what is left."""
    if len(_dropped) >= _MOST_MODELS or sum(_dropped) >= _MOST_PARAMETERS:
        gc.unfreeze()
        _dropped.clear()
    gc.collect()
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_PASSES)
