"""Runs a case's source and gets a model and inputs from it."""

from __future__ import annotations

import contextlib
import fcntl
import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kconform.core.case import Case
from kconform.core.errors import InputError
from kconform.core.paths import is_installed
from kconform.judge.evidence import Feed
from kconform.worker.backend import BACKEND, BACKENDS
from kconform.worker.messages import out_of_memory, summarize

#: Keras 2 or Keras 3, as the pool chose for this process.
keras: Any = tf.keras
_UNKNOWN = (
    r"(?:Could not (?:locate|deserialize) (?:class|function)|Unknown (?:layer|\w+ function|object):"
    r"|Could not interpret \w+ function identifier:) '?([\w>.]+)"
)


class NotLoaded(InputError):
    """A saved model does not load."""

    def __init__(self, case: Case, cause: str, advice: str) -> None:
        super().__init__(f"{label(case)}: {cause}; {advice}")
        self.cause = cause


@contextlib.contextmanager
def blamed_on(case: Case, what: str) -> Iterator[None]:
    """Turn an exception from the case's own code into an InputError, since it is no finding."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if out_of_memory(error):
            raise MemoryError from None
        traceback.print_exc()
        if case.setup.model_file:
            raise NotLoaded(case, *_why_not_loaded(case, error)) from None
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if Path(frame.filename).name == "case.py"]
        where = f", line {lines[-1]}" if lines else ""
        advice = f"; {other}" if (other := _for_another_backend(error)) else ""
        raise InputError(
            f"{label(case)}{where}: {what} raised {summarize(error)}{advice}"
        ) from None


def _for_another_backend(error: BaseException) -> str | None:
    """Return advice if the error comes from a call of another back end, or from importing one."""
    text = "".join(traceback.format_exception(error))
    for name, other in BACKENDS.items():
        named = rf"[\\/]{name}[\\/]|\b{name}\.\w+\(|No module named '{name}'"
        # TensorFlow is at work on every back end, so its frames say nothing.
        if other is not BACKEND and other.needs and re.search(named, text):
            advice = f"if the model needs {other.title}, give --backend {name}"
            return f"Keras ran on {BACKEND.title}, so {advice}"
    return None


def _why_not_loaded(case: Case, error: BaseException) -> tuple[str, str]:
    """Return the cause, and what to do about it."""
    text = "".join(traceback.format_exception(error))
    unknown = re.search(_UNKNOWN, text)
    own = unknown and re.search(
        rf"'module': '(tf_)?keras[\w.]*', 'class_name': '{unknown[1]}'", text
    )
    if unknown and not own:
        return (
            f"it needs {unknown[1]!r}, which is no part of Keras",
            "name the file or module that defines it with --custom",
        )
    why = f"it does not know {unknown[1]!r}" if unknown else summarize(_root(error))[:300]
    if ".from_preset(" in case.source:
        return f"KerasHub cannot load it ({why})", "see docs/pretrained.md for what it takes"
    saved_by = re.search(r"SAVED_BY = '(\d+\.\d+)", case.source)
    installed = importlib.import_module(keras.Model.__module__.split(".")[0]).__version__
    if saved_by and not installed.startswith(f"{saved_by[1]}."):
        return (
            f"Keras {saved_by[1]} saved it, and Keras {installed} cannot load it ({why})",
            f"give --python an environment with Keras {saved_by[1]}",
        )
    advice = _for_another_backend(error) or "if it is damaged, save it again"
    return f"Keras cannot load it ({why})", advice


def _root(error: BaseException) -> BaseException:
    """Return the error that began a failed deserialization.

    Keras wraps an error once for each level of the config, and quotes that level.
    """
    inner = error.__cause__ or error.__context__
    return _root(inner) if inner and "could not be deserialized" in str(error) else error


def label(case: Case) -> str:
    """Return the name by which messages refer to the case."""
    return case.setup.model_file or case.path or case.name


@contextlib.contextmanager
def in_turn(case: Case) -> Iterator[None]:
    """Hold a lock on the user's script, so that no two workers run it at once.

    A script may fetch weights or write files.
    """
    with contextlib.ExitStack() as held:
        if case.path and not case.setup.model_file:
            with contextlib.suppress(OSError):
                fcntl.flock(held.enter_context(Path(case.path).open()), fcntl.LOCK_EX)
        yield


class ProcessState(NamedTuple):
    """What a case's code can change for the cases after it."""

    modules: frozenset[str]
    path: list[str]
    environment: dict[str, str]
    settings: tuple[object, ...]


@cache
def first_state() -> ProcessState:
    """Return the state from before the first case ran."""
    return ProcessState(frozenset(sys.modules), list(sys.path), dict(os.environ), keras_settings())


def keras_settings() -> tuple[object, ...]:
    """Return the global settings that `clear_session` leaves as they are."""
    backend = keras.backend
    eager = tf.executing_eagerly(), tf.config.functions_run_eagerly()
    return backend.floatx(), backend.epsilon(), backend.image_data_format(), *eager


def load_module(case: Case, folder: Path) -> ModuleType:
    """Run the case's source as a new module, and return that."""
    first_state()
    _reset_keras(case)
    # AutoGraph reads the source back, so it has to be in a file.
    path = folder / "case.py"
    path.write_text(case.source, encoding="utf-8")
    spec = importlib.util.spec_from_file_location(f"case_{folder.name}", path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if case.path:
        # As for a script: it finds the modules and data files beside it.
        module.__file__ = case.path
        if (beside := str(Path(case.path).parent)) not in sys.path:
            sys.path.append(beside)
    with blamed_on(case, "importing it"):
        exec(compile(case.source, str(path), "exec", dont_inherit=True), vars(module))
    return module


def _reset_keras(case: Case) -> None:
    """Make the model's names and default weights the same in whichever worker builds it."""
    keras.backend.clear_session(**({"free_memory": False} if case.keras == 3 else {}))
    restore_registered({})
    keras.utils.set_random_seed(0)


def restore_registered(own: Mapping[str, Any]) -> None:
    """Leave Keras with these custom objects, and with those of installed libraries.

    A library registers its classes once, on import, and may need them to build a model.
    """
    registered = keras.utils.get_custom_objects()
    for name, each in list(registered.items()):
        if ">" not in name or not _is_a_library(str(getattr(each, "__module__", ""))):
            del registered[name]
    registered.update(own)


@cache
def _is_a_library(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    return file is not None and is_installed(file)


def build_model(case: Case, module: ModuleType) -> Any:
    name = case.setup.function
    if not callable(getattr(module, name, None)):
        raise InputError(f"{label(case)} does not define {name}(), which must return a Keras model")
    with blamed_on(case, f"{name}()"):
        model = getattr(module, name)()
    if isinstance(model, keras.Model):
        return model
    packages = {
        cls.__module__.split(".")[0] for cls in type(model).__mro__ if cls.__name__ == "Model"
    }
    if case.keras == 2 and "keras" in packages:
        problem = "a Keras 3 model, but KERAS = 2; use `from tensorflow import keras`"
    elif "tf_keras" in packages:
        problem = "a Keras 2 model; set KERAS = 2 in the file"
    else:
        problem = f"{type(model).__name__}, not a Keras model"
    raise InputError(f"{label(case)}: {name}() returned {problem}")


def given_inputs(case: Case, module: ModuleType) -> Feed | None:
    if not hasattr(module, "inputs"):
        return None
    with blamed_on(case, "inputs()"):
        given = module.inputs()
        if isinstance(given, Mapping) and given and all(isinstance(key, str) for key in given):
            return {name: np.asarray(value) for name, value in given.items()}
    raise InputError(f"{label(case)}: inputs() must return a dict of arrays, keyed by input name")


def tables_of(model: Any) -> list[Any]:
    """Return the lookup tables and other TensorFlow resources that the model's layers hold."""
    held = (each for layer in model._flatten_layers() for each in vars(layer).values())
    return [t for t in held if isinstance(t, tf.saved_model.experimental.TrackableResource)]
