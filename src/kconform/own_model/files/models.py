"""Makes a case of whatever the user gave as a model."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kconform.core.case import Case, Setup, load_case
from kconform.core.errors import InputError
from kconform.own_model.files.contents import contents, refuse_code
from kconform.own_model.files.formats import ARRAYS, HDF5, KERAS, TEXT, File, identify
from kconform.own_model.files.repair import repaired, zipped
from kconform.processes.pool import Pool
from kconform.toolchains.tensorflow import SAVED_MODEL

_KERAS_MODULES = ("keras", "tf_keras", "tensorflow", "builtins", "__main__")
_LOADER = """\
import importlib
import sys

from tensorflow import keras

KERAS = {keras}
SAVED_BY = {version!r}


def build():
    for folder, name in {modules!r}:
        sys.path.insert(0, folder)
        for key, value in vars(importlib.import_module(name)).items():
            origin = str(getattr(value, "__module__", "keras")).split(".")[0]
            if callable(value) and origin not in ("keras", "tf_keras", "tensorflow"):
                known = keras.utils.get_custom_objects()
                known[key] = value
                if hasattr(value, "__name__"):
                    known[keras.utils.get_registered_name(value)] = value
    return keras.models.load_model({path!r}, compile=False{safety})
"""


def split_function(model: str) -> tuple[Path, str]:
    """Split `file.py:function` into its two parts, unless a file has that very name."""
    name, _, function = model.rpartition(":")
    if name and function.isidentifier() and not Path(model).exists():
        return Path(name).expanduser(), function
    return Path(model).expanduser(), "build"


def model_case(
    model: str, custom: Sequence[str], allow_code: bool, pool: Pool, staging: Path
) -> Case:
    """Return the case that builds or loads the model.

    `staging` is a folder for links and copies, which must last as long as the case.
    """
    path, function = split_function(model)
    file = identify(path)
    if file.format is TEXT:
        if path.suffix.lower() in (".keras", ".h5", ".hdf5", ".json"):
            raise InputError(
                f"{path} is text, not a saved model with its weights; "
                "download it again, or save the model with model.save()"
            )
        return replace(load_case(path, function), family="check")
    if (found := contents(file, pool)) is None:
        flag = "--inputs" if file.format is ARRAYS else "--against"
        exported = "" if file.format is ARRAYS else "exported, "
        raise InputError(
            f"{path} is {file.format.description}, {exported}not a Keras model; "
            f"give the Keras model as MODEL, and this with {flag}"
        )
    refuse_code(path, None if allow_code else found.code)
    modules = [_module(name) for name in custom]
    foreign = sorted(m for m in found.modules if m.split(".")[0] not in _KERAS_MODULES)
    # Keras 3 refuses to import what a file names. Keras 2 does it unasked.
    if found.keras == 2 and foreign and not (modules or allow_code):
        raise InputError(
            f"{path} needs custom layers or functions from the module {foreign[0]!r}; "
            "name the file or module that defines them with --custom"
        )
    keras = found.keras if pool.stack.has_keras(found.keras) or file.format is not HDF5 else 3
    unsafe = allow_code and (keras == 3 or file.format is KERAS)
    source = _LOADER.format(
        keras=keras,
        version=found.version,
        modules=modules,
        path=str(_as_keras_expects(file, staging)),
        safety=", safe_mode=False" if unsafe else "",
    )
    return Case(path.stem, source, "check", keras=keras, setup=Setup(model_file=str(path)))


def _module(name: str) -> tuple[str, str]:
    """Return the folder from which to import a `--custom` module, and its name there."""
    path = Path(name).expanduser()
    if path.is_file():
        if path.suffix != ".py" or "." in path.stem:
            raise InputError(f"--custom {name}: Python can import only a file called NAME.py")
        return str(path.absolute().parent), path.stem
    if name.endswith(".py") or not re.fullmatch(r"\w+(\.\w+)*", name):
        raise InputError(f"--custom {name}: no such file; give a .py file or a module's name")
    return str(Path.cwd()), name


def _as_keras_expects(file: File, staging: Path) -> Path:
    """Return a path from which Keras can load the model. Keras goes by the extension."""
    path = file.path.absolute()
    if file.format is SAVED_MODEL:
        return with_suffix(path, "", staging) if path.suffix in (".keras", ".h5") else path
    if path.is_dir():
        path = zipped(path, staging)
    if file.format is KERAS:
        path = repaired(path, staging)
    return with_suffix(path, ".keras" if file.format is KERAS else ".h5", staging)


def with_suffix(path: Path, suffix: str, staging: Path) -> Path:
    """Return the path if it has this suffix, or else a link to it that has."""
    if path.suffix == suffix:
        return path
    link = staging / f"model{suffix}"
    link.symlink_to(path.absolute())
    return link
