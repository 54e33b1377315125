"""A model that the caller holds as an object. It reaches the workers as a .keras file."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kconform.core.case import Case
from kconform.core.errors import InputError, WorkerLost
from kconform.core.layers import layer_settings
from kconform.core.source import Prelude
from kconform.judge.evidence import Array
from kconform.judge.values import GROSS_ERROR, error_between, signal_of
from kconform.processes.pool import Pool

_OR_A_FILE = "or give the path of a .py file that builds the model"


def definitions(model: Any, folder: Path) -> list[str]:
    """Write the model's own classes and activations into a module, and return its path in a list.

    Workers do not import the caller's modules. The list is empty if there is nothing to define.
    """
    if not hasattr(model, "_flatten_layers"):
        raise InputError(f"expected a Keras model or a path, not {type(model).__name__}")
    layers = list(model._flatten_layers())
    functions = [
        getattr(layer, name, None) for layer in layers for name in ("activation", "function")
    ]
    prelude = Prelude()
    things: list[Any] = [*map(type, layers), *filter(callable, functions)]
    for thing in things:
        named = getattr(thing, "__name__", "<lambda>") != "<lambda>"
        if named and thing.__module__.split(".")[0] not in ("keras", "tf_keras", "tensorflow"):
            try:
                prelude.define(thing)
            except (OSError, TypeError):
                raise InputError(
                    f"cannot find the source of {thing.__name__}; define it in a .py file"
                ) from None
    if not prelude.definitions:
        return []
    path = folder / "kconform_definitions.py"
    path.write_text("\n\n".join([*prelude.imports, *prelude.definitions]) + "\n", encoding="utf-8")
    return [str(path)]


def backend_of(model: Any) -> str | None:
    """Return the back end that holds the model, or None for Keras 2."""
    keras = sys.modules.get("keras")
    is_keras_3 = keras and hasattr(keras, "ops") and isinstance(model, keras.Model)
    return str(keras.backend.backend()) if keras and is_keras_3 else None


def saved(model: Any, folder: Path) -> Path:
    try:
        model.save(str(folder / "model.keras"))
    except Exception as error:
        raise InputError(
            f"a model reaches the workers as a .keras file, and saving it raised {error!r}; "
            "give the path of a .py file that builds it"
        ) from error
    return folder / "model.keras"


def require_same(model: Any, case: Case, pool: Pool, staging: Path) -> None:
    """Raise InputError if saving and loading changes the model, since the loaded one is judged."""
    path = staging / "loaded.npz"
    pool.start(case.framework)
    try:
        arguments = {"case": case.to_json(), "path": str(path)}
        loaded = pool.ask("kconform.worker.check:first_call", arguments, case.framework)
    except WorkerLost:
        # The check itself will say what happens to it.
        return
    if loaded and (why := loaded.get("not_loaded")):
        raise InputError(
            f"the model does not survive saving as .keras: {why}; see that each custom layer's "
            f"get_config gives all its arguments and that build makes its weights, {_OR_A_FILE}"
        )
    if loaded is None or case.setup.random_weights:
        return
    with np.load(path) as arrays:
        theirs = [arrays[name] for name in loaded["outputs"]]
        inputs = _filled(loaded["inputs"], arrays)
    lost = _lost_setting(layer_settings(model), loaded["settings"])
    # The caller may run on a GPU, so unless a setting was lost, only a gross error counts.
    share = 1e-5 if lost else GROSS_ERROR
    ours = _outputs(model, inputs)
    if _differ(ours, theirs, share) and not _differ(ours, _outputs(model, inputs), share):
        raise InputError(
            "the model does not survive saving as .keras, and then gives other outputs: "
            f"{lost or 'a layer holds something that is neither a weight nor in its config'}; "
            f"add it to get_config, {_OR_A_FILE}"
        )


def _filled(tree: Any, arrays: Mapping[str, Array]) -> Any:
    """Return the nest with each name replaced by its array."""
    if isinstance(tree, str):
        return arrays[tree].astype(object) if arrays[tree].dtype.kind == "S" else arrays[tree]
    if isinstance(tree, dict):
        return {key: _filled(item, arrays) for key, item in tree.items()}
    return tuple(_filled(item, arrays) for item in tree)


def _outputs(model: Any, inputs: Any) -> list[Array]:
    def leaves(tree: Any) -> list[Any]:
        if isinstance(tree, Mapping):
            return [leaf for key in sorted(tree) for leaf in leaves(tree[key])]
        if isinstance(tree, (list, tuple)):
            return [leaf for each in tree for leaf in leaves(each)]
        return [tree]

    # Keras 3 is imported if it has made the model, and knows how to read its back end's tensors.
    read = sys.modules["keras"].ops.convert_to_numpy if backend_of(model) else np.asarray
    arrays = (np.asarray(read(x)) for x in leaves(model(inputs, training=False)) if x is not None)
    return [each.astype("S") if each.dtype == object else each for each in arrays]


def _differ(ours: Sequence[Array], theirs: Sequence[Array], share: float) -> bool:
    def differs(a: Array, b: Array) -> bool:
        limit = share * signal_of(a) if a.dtype.kind == "f" else 0
        return a.shape != b.shape or bool((error_between(a, b) > limit).any())

    return len(ours) != len(theirs) or any(map(differs, ours, theirs))


def _lost_setting(ours: Sequence[Any], theirs: Sequence[Any]) -> str | None:
    """Return in words the first layer setting that differs after loading, if one does."""
    for (kind, before), (other, after) in zip(ours, theirs, strict=False):
        if kind != other:
            continue
        for name, value in before.items():
            if after.get(name) != value:
                return f"{kind}.{name} is {value}, and {after.get(name, 'missing')} after loading"
    return None
