"""How a remedy or a prediction is declared, and the pieces that many of them use."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from kconform.remedies import PREDICTIONS, REMEDIES
from kconform.remedies.replay import OldOp, Replay, Rewrite


@dataclass
class Rule:
    """The rewrites that make up one remedy or prediction."""

    #: For each type of op, its rewrite. `*` stands for any other type.
    rewrites: dict[str, Rewrite] = field(default_factory=dict)
    #: Whether it has to take every such op of a trace, and not only those of a known issue.
    everywhere: bool = False
    #: For each layer class, a function that replaces its call. It takes the layer, the original
    #: call, and then that call's arguments.
    layers: dict[str, Callable[..., Any]] = field(default_factory=dict)

    def replay(self, chosen: Collection[Any] | None = None) -> Replay:
        """Return a replay that rewrites the chosen ops, or without a choice all that it can."""

        def rewrite_of(op: Any) -> Rewrite | None:
            wanted = self.everywhere or chosen is None or op in chosen
            return self.rewrites.get(op.type, self.rewrites.get("*")) if wanted else None

        return Replay(rewrite_of)


_RULES: dict[str, Rule] = {}


def rewrites(name: str, *ops: str, everywhere: bool = False) -> Callable[[Rewrite], Rewrite]:
    """Register a function as the rewrite of these op types in the named remedy or prediction."""

    def register(function: Rewrite) -> Rewrite:
        declared = _RULES.setdefault(name, Rule(everywhere=everywhere))
        declared.rewrites.update(dict.fromkeys(ops, function))
        return function

    return register


def replaces(name: str, layer: str) -> Callable[[Rewrite], Rewrite]:
    """Register a function that replaces the call of this Keras layer class in the named remedy."""

    def register(function: Rewrite) -> Rewrite:
        _RULES.setdefault(name, Rule()).layers[layer] = function
        return function

    return register


def rule(name: str) -> Rule:
    """Return the rule of a remedy or a prediction, after importing the module that declares it."""
    module = "predictions" if name in PREDICTIONS else REMEDIES[name].module
    if module is None:
        return Rule()
    importlib.import_module(f"kconform.remedies.{module}")
    return _RULES[name]


def size(x: Any, axis: int) -> Any:
    """Return the size of an axis: as a number if it is fixed, and otherwise as a tensor."""
    return tf.shape(x)[axis] if x.shape[axis] is None else x.shape[axis]


def sizes(x: Any) -> list[Any]:
    return [size(x, axis) for axis in range(x.shape.rank)]


def ones_where(condition: Any, like: Any) -> Any:
    return tf.cast(condition, like.dtype)


def widened(node: OldOp, operands: Collection[Any], narrow: Any, wide: Any) -> list[Any] | None:
    """Compute an op in the dtype `wide` in place of `narrow`, and leave its results in `wide`.

    It returns None for an op that needs no change.
    """
    op = node.op
    # A tensor list has its elements' dtype only as an attribute.
    of_a_list = "element_dtype" in op.node_def.attr and node.attr("element_dtype") == narrow
    if not of_a_list and not any(tensor.dtype == narrow for tensor in (*op.inputs, *op.outputs)):
        return None
    if node.is_input:
        return [tf.cast(each, wide) for each in operands]
    if op.type == "Const":
        return [tf.constant(tf.get_static_value(node.result).astype(wide.as_numpy_dtype))]
    if op.type in ("ReadVariableOp", "ResourceGather"):
        return [tf.cast(each, wide) for each in node.again(*operands)]
    if op.type == "Cast":
        return [tf.cast(*operands, wide if node.result.dtype == narrow else node.result.dtype)]
    if op.type.startswith("Assign"):
        handle, value = operands
        return node.again(handle, tf.cast(value, narrow))
    return None if op.type == "Identity" else node.again(*operands, dtypes={narrow: wide})
