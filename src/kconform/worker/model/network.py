"""A Functional or Sequential model as one flat list of calls, nested models included."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from kconform.core.sites import Shape
from kconform.worker import backend
from kconform.worker.model import interface
from kconform.worker.model.loading import keras


@dataclass(frozen=True, eq=False)
class Ref:
    """A symbolic tensor. Each call of a nested model gets its own Refs for the inner tensors."""

    shape: Shape
    dtype: str


@dataclass(frozen=True, eq=False)
class Call:
    operation: Any
    #: The call's arguments, with a Ref in place of each symbolic tensor.
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    results: tuple[Ref, ...]

    @property
    def operands(self) -> list[Ref]:
        return refs_in((self.args, self.kwargs))

    def called_on(self, values: Mapping[Ref, Any], **extra: Any) -> Any:
        """Return what the operation gives for the symbolic or real tensors in `values`."""
        args, kwargs = mapped((self.args, self.kwargs), Ref, values.__getitem__)
        return self.operation(*args, **{**kwargs, **extra})

    def apply(self, values: dict[Ref, Any], **extra: Any) -> None:
        """Call the operation, and add its results to `values`."""
        made = self.called_on(values, **extra)
        values.update(zip(self.results, interface.flatten(made), strict=True))


@dataclass(frozen=True)
class Network:
    #: Nests of Refs.
    inputs: Any
    outputs: Any
    calls: tuple[Call, ...]
    #: The calls of the nested models, whose own calls stand among the others.
    models: tuple[Call, ...] = ()

    def run(self, inputs: Iterable[Any]) -> dict[Ref, Any]:
        """Return every tensor's value at inference. The inputs may be arrays or tensors."""
        tensors = map(backend.as_tensor, inputs)
        values = dict(zip(interface.flatten(self.inputs), tensors, strict=True))
        with backend.inference():
            for call in self.calls:
                takes_mode = "training" in inspect.signature(call.operation.call).parameters
                call.apply(values, **({"training": False} if takes_mode else {}))
        return values

    def weights_behind(self) -> list[set[int]]:
        """Return for each output the ids of the weights that it is computed from."""
        behind: dict[Ref, set[int]] = {}
        for call in self.calls:
            own = set(map(id, getattr(call.operation, "weights", ())))
            found = own.union(*(behind.get(ref, set()) for ref in call.operands))
            behind |= dict.fromkeys(call.results, found)
        return [behind.get(ref, set()) for ref in interface.flatten(self.outputs)]


def mapped(tree: Any, kind: type | Callable[[Any], bool], change: Callable[[Any], Any]) -> Any:
    """Return the nest of lists, tuples, dicts and slices with `change` applied to some leaves.

    `kind` selects them. It is their type, or a function that tests for them.
    """
    selected = isinstance(tree, kind) if isinstance(kind, type) else kind(tree)
    if selected:
        return change(tree)
    if isinstance(tree, Mapping):
        return {key: mapped(item, kind, change) for key, item in tree.items()}
    if isinstance(tree, (list, tuple)):
        items = [mapped(item, kind, change) for item in tree]
        return items if isinstance(tree, list) else tuple(items)
    if isinstance(tree, slice):
        return slice(*mapped((tree.start, tree.stop, tree.step), kind, change))
    return tree


def refs_in(tree: Any) -> list[Ref]:
    found: list[Ref] = []
    mapped(tree, Ref, found.append)
    return found


def _is_symbolic(item: Any) -> bool:
    return type(item).__name__.endswith("KerasTensor")


def _ref(tensor: Any) -> Ref:
    shape = tuple(tensor.shape) if getattr(tensor.shape, "rank", 0) is not None else ()
    return Ref(shape, interface.dtype_name(tensor))


def network_of(model: Any) -> Network | None:
    """Return the model's network, or None if it is subclassed or was built in graph mode."""
    tensors = interface.symbolic(model)
    if tensors is None or not all(map(_is_symbolic, interface.flatten(tensors))):
        return None
    inputs = mapped(tensors[0], _is_symbolic, _ref)
    calls: list[Call] = []
    models: list[Call] = []
    outputs = _inline(model, interface.flatten(inputs), calls, models)
    return Network(inputs, outputs, tuple(calls), tuple(models))


def _inline(model: Any, given: list[Ref], calls: list[Call], models: list[Call]) -> Any:
    """Append the model's calls to `calls`, and return its outputs as a nest of Refs."""
    graph = getattr(model, "_functional", None) or model
    refs = dict(zip(map(id, interface.flatten(graph.input)), given, strict=True))

    def resolved(tree: Any) -> Any:
        return mapped(tree, _is_symbolic, lambda tensor: refs[id(tensor)])

    by_depth = graph._nodes_by_depth
    for node in (node for depth in sorted(by_depth, reverse=True) for node in by_depth[depth]):
        if node.is_input:
            continue
        if hasattr(node, "operation"):
            operation, args, kwargs = node.operation, node.arguments.args, node.arguments.kwargs
        else:
            operation, args, kwargs = node.layer, node.call_args, node.call_kwargs
        args, kwargs = resolved((tuple(args), kwargs))
        tensors = interface.flatten(node.outputs)
        if _can_inline(operation, args, kwargs):
            made = interface.flatten(_inline(operation, interface.flatten(args[0]), calls, models))
            models.append(Call(operation, args, kwargs, tuple(made)))
        else:
            made = [_ref(tensor) for tensor in tensors]
            calls.append(Call(operation, args, kwargs, tuple(made)))
        refs.update(zip(map(id, tensors), made, strict=True))
    return resolved(graph.output)


def _can_inline(operation: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> bool:
    """Return whether this is a call of a nested model whose own calls can take its place."""
    tensors = interface.symbolic(operation) if isinstance(operation, keras.Model) else None
    # A mask that is handed to a model reaches its layers in a way that the graph does not show.
    if tensors is None or len(args) != 1 or refs_in(kwargs):
        return False
    given, taken = (dict(interface.leaves(tree)) for tree in (args[0], tensors[0]))
    same_structure = len(given) == 1 == len(taken) or given.keys() == taken.keys()
    return same_structure and all(
        isinstance(a, Ref) and (a.dtype, len(a.shape)) == (interface.dtype_name(b), len(b.shape))
        for a, b in zip(given.values(), taken.values(), strict=True)
    )
