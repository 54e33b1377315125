"""The task that resets a worker, so that it can serve another caller's model."""

from __future__ import annotations

import importlib
import os
import sys

import tensorflow as tf

from kconform.core.paths import is_installed
from kconform.worker import cache
from kconform.worker.model import loading


def forget() -> bool:
    """Drop the models and the user's modules, whose files may change before the next call.

    Return False if a case has changed what cannot be put back, so that the worker must end.
    """
    first = loading.first_state()
    cache.drop_all()
    files = {n: getattr(sys.modules[n], "__dict__", {}).get("__file__") for n in {*sys.modules}}
    own = {
        name: file
        for name, file in files.items()
        if isinstance(file, str) and name not in first.modules and not is_installed(file)
        if name.partition(".")[0] != "kconform"
    }
    for name in own:
        del sys.modules[name]
    sys.path[:] = first.path
    importlib.invalidate_caches()
    os.environ.clear()
    os.environ.update(first.environment)
    # A compiled module cannot be loaded anew, and NumPy's behaviour cannot be switched off again.
    compiled = any(not file.endswith(".py") for file in own.values())
    numpy_behaviour = hasattr(tf.Tensor, "T")
    return loading.keras_settings() == first.settings and not (compiled or numpy_behaviour)
