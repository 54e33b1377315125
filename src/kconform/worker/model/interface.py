"""A model's inputs and outputs, and the names that its author promised."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.core.sites import Shape
from kconform.judge.evidence import Slot

TreePath = tuple[str | int, ...]


def leaves(tree: Any, path: TreePath = ()) -> Iterator[tuple[TreePath, Any]]:
    """Yield each leaf's path and tensor. As in `tf.nest.flatten`, dicts go by sorted key."""
    if isinstance(tree, Mapping):
        for key in sorted(tree):
            yield from leaves(tree[key], (*path, str(key)))
    elif isinstance(tree, (list, tuple)):
        for index, item in enumerate(tree):
            yield from leaves(item, (*path, index))
    elif tree is not None:
        yield path, tree


def flatten(tree: Any) -> list[Any]:
    return [leaf for _, leaf in leaves(tree)]


def with_leaves(tree: Any, values: Iterable[Any]) -> Any:
    """Return the nest with these values in the places of its tensors."""
    given = iter(values)
    return tf.nest.map_structure(lambda leaf: None if leaf is None else next(given), tree)


def layout(tree: Any) -> str:
    """Return the form of a nest: `single`, `list`, `dict` or `nested`."""
    paths = [path for path, _ in leaves(tree)]
    if any(len(path) > 1 for path in paths):
        return "nested"
    if isinstance(tree, Mapping):
        return "dict"
    return "list" if len(paths) > 1 else "single"


def symbolic(model: Any) -> tuple[Any, Any] | None:
    """Return the nests of input and output tensors, or None for a subclassed model."""
    if not getattr(model, "inputs", None):
        return None
    # Keras 3 builds a Sequential model on a Functional one.
    graph = getattr(model, "_functional", None) or model
    return graph.input, graph.output


def source_layer(tensor: Any) -> Any:
    return tensor._keras_history[0]


def is_ragged(tensor: Any) -> bool:
    """Return whether a symbolic tensor is ragged. Keras 2 has a spec for it, Keras 3 a flag."""
    spec = getattr(tensor, "type_spec", None)
    return isinstance(spec, tf.RaggedTensorSpec) or getattr(tensor, "ragged", False) is True


def dtype_name(tensor: Any) -> str:
    if isinstance(tensor, np.ndarray) and tensor.dtype.kind in "OSU":
        return "string"
    return str(tf.as_dtype(tensor.dtype).name)


def authored(layer: Any) -> bool:
    """Return whether the model's author chose the layer's name, and Keras did not make it up."""
    squeezed = type(layer).__name__.lower().replace("_", "")
    made_up = (
        rf"(?:{squeezed}|private{squeezed}|input|functional|model|kerastensor(?:\d+CLONE)?)\d*"
    )
    if re.fullmatch(made_up, layer.name.replace("_", "")):
        # Keras 2 numbers every input, and Keras 3 says `input_layer`.
        return bool(layer.name == "input")
    return not layer.name.startswith(("tf.", "tf_op_layer_"))


def input_slots(tree: Any) -> list[Slot]:
    slots = []
    for path, tensor in leaves(tree):
        layer = source_layer(tensor)
        key = path[-1] if len(path) == 1 and isinstance(path[-1], str) else None
        promised: tuple[str, ...] = (layer.name,) if authored(layer) else ()
        if key is not None and key != layer.name:
            promised = (key, *promised)
        slots.append(Slot(key or layer.name, tuple(tensor.shape), dtype_name(tensor), promised))
    return slots


def output_slots(tree: Any, tensors: Any = None) -> list[Slot]:
    """Return the slots for a nest of outputs. `tensors` are the symbolic outputs, if any."""
    found = list(leaves(tree))
    layers = [source_layer(tensor) for tensor in flatten(tensors)] or [None] * len(found)
    claims = [_claim(path, layer) for (path, _), layer in zip(found, layers, strict=True)]
    # A dict key outranks a layer's name. Else a name that two outputs share identifies neither.
    keys = [path[-1] if path and isinstance(path[-1], str) else None for path, _ in found]
    claims = [
        claim if key or claim not in keys else None for claim, key in zip(claims, keys, strict=True)
    ]
    shared = {name for name, count in Counter(claims).items() if count > 1}
    slots = []
    for (path, tensor), layer, claim in zip(found, layers, claims, strict=True):
        promised = [] if claim is None or claim in shared else [claim]
        if len(path) > 1 and isinstance(path[-1], str):
            promised += [separator.join(map(str, path)) for separator in "./_"]
        slots.append(
            Slot(
                label=promised[0] if promised else "output" + "".join(f"[{p!r}]" for p in path),
                shape=_shape(tensor),
                dtype=dtype_name(tensor) if hasattr(tensor, "dtype") else None,
                promised=tuple(promised),
                layer=layer.name if layer is not None else None,
            )
        )
    return slots


def _shape(tensor: Any) -> Shape | None:
    shape = tf.TensorShape(getattr(tensor, "shape", None))
    return None if shape.rank is None else tuple(shape)


def _claim(path: TreePath, layer: Any) -> str | None:
    """Return the name that the author gave an output: its dict key, or else its layer's name."""
    if path and isinstance(path[-1], str):
        return path[-1]
    # An input that is passed through has its name as an input; an artifact cannot use it twice.
    if layer is not None and type(layer).__name__ != "InputLayer" and authored(layer):
        return str(layer.name)
    return None


def output_names(slots: Sequence[Slot], inputs: Iterable[str]) -> Iterator[str]:
    """Yield a unique name for each output of an exported file.

    It is the author's name, or else its path in a dict, or else its layer's name, or else a number.
    """
    promised = [_plainest(slot.promised) for slot in slots]
    taken = {*inputs, *promised}
    for number, (slot, name) in enumerate(zip(slots, promised, strict=True)):
        if name is None:
            in_dict = "_".join(re.findall(r"\w+", slot.label)[1:]) if "'" in slot.label else None
            stem = re.sub(r"\W", "_", in_dict or slot.layer or f"output_{number}", flags=re.ASCII)
            choices = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(1)))
            name = next(each for each in choices if each not in taken)
            taken.add(name)
        yield name


def _plainest(names: Sequence[str]) -> str | None:
    """Return the first name without a dot or a slash, which every format takes, if there is one."""
    return min(names, key=lambda name: bool(re.search("[./]", name)), default=None)
