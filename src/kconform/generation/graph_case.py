"""Turns a graph into a case, lists its sites for known issues, and cuts nodes out of it."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from kconform.backends import BACKENDS
from kconform.core.backend import DEFAULT_BACKEND
from kconform.core.case import Case
from kconform.core.parts import even_parts
from kconform.core.sites import Site, has_several_axes, tensor_facts
from kconform.generation.graph import Form, Graph, Keyed, Node, Outputs, Step, Tensor, tensors_in
from kconform.generation.graph.render import render
from kconform.generation.keras2.graphs import adapted
from kconform.generation.keras2.translation import Release, Untranslatable, translated


def as_case(graph: Graph, keras_2: Release | None = None, backend: str = DEFAULT_BACKEND) -> Case:
    """Return the graph as a case for Keras 3 or a Keras 2 release, with the same name on all."""
    source = render(graph)
    name = f"{graph.family}_{hashlib.sha256(source.encode()).hexdigest()[:12]}"
    if not BACKENDS[backend].traces:
        # The values that stand in for cut nodes may be tensors that NumPy cannot read.
        source = re.sub(
            r"np\.array\((t\d+(?:_\d+)?), ", r"np.array(keras.ops.convert_to_numpy(\1), ", source
        )
    cuttable = _Cuttable(graph, backend=backend)
    case = Case(name, source, graph.family, generated=True, graph=cuttable, backend=backend)
    if keras_2 is None:
        return case
    try:
        graph = adapted(graph)
        source = translated(render(graph), keras_2)
    except Untranslatable as why:
        return replace(case, unavailable=str(why))
    return replace(case, source=source, keras=2, graph=_Cuttable(graph, keras_2))


@dataclass(frozen=True)
class _Cuttable:
    """The `Cuttable` of a generated case. A site's key is its node's position in the graph."""

    graph: Graph
    keras_2: Release | None = None
    backend: str = DEFAULT_BACKEND

    def _as_case(self, graph: Graph) -> Case:
        return as_case(graph, self.keras_2, self.backend)

    def sites(self) -> list[Site]:
        live = self.graph.needed_for(tensors_in(self.graph.outputs))
        keys = {node: str(i) for i, node in enumerate(self.graph.nodes) if node in live}
        made_by = {tensor: key for node, key in keys.items() for tensor in node.results}
        return [s for node, key in keys.items() for s in _sites(self.graph, node, key, made_by)]

    def without(self, keys: frozenset[str]) -> Case | None:
        rest = cut(self.graph, keys)
        return self._as_case(rest) if rest else None

    def up_to(self, keys: frozenset[str]) -> Case | None:
        graph = self.graph
        ends = [t for i, node in enumerate(graph.nodes) if str(i) in keys for t in node.results]
        live = graph.needed_for(tensors_in(graph.outputs))
        if not any(tensor in ends for node in live for tensor in node.operands):
            return None
        if live == graph.needed_for(ends) and set(ends) <= set(tensors_in(graph.outputs)):
            return None
        outputs = Keyed(tuple((f"y{i}", tensor) for i, tensor in enumerate(ends)))
        return self._as_case(replace(graph, outputs=outputs, form=Form.FUNCTIONAL))

    def parts(self, output: int | None) -> Iterator[Case]:
        graph = self.graph
        items = graph.outputs.items if isinstance(graph.outputs, Keyed) else ()
        models = _unconnected(graph, dict(items))
        if len(models) < 2:
            return
        # Keras flattens a dict in the order of its keys.
        keys = [key for key in sorted(dict(items)) for _ in tensors_in(dict(items)[key])]
        own = [[model] for model in models if output is not None and keys[output] in model]
        for chosen in (*own, *even_parts(models, (len(models) + 1) // 2)):
            outputs = Keyed(tuple(item for item in items if any(item[0] in m for m in chosen)))
            yield self._as_case(replace(graph, outputs=outputs))

    def as_functional(self) -> Case:
        return self._as_case(replace(self.graph, form=Form.FUNCTIONAL))


def graph_of(case: Case) -> Graph | None:
    return case.graph.graph if isinstance(case.graph, _Cuttable) else None


def side_by_side(graph: Graph) -> list[Graph]:
    """Return a graph for each unconnected model in this one, or else the graph itself."""
    items = graph.outputs.items if isinstance(graph.outputs, Keyed) else ()
    models = _unconnected(graph, dict(items))
    parts = (Keyed(tuple(item for item in items if item[0] in keys)) for keys in models)
    return [replace(graph, outputs=outputs) for outputs in parts] or [graph]


def _unconnected(graph: Graph, outputs: Mapping[str, Outputs]) -> list[set[str]]:
    """Return the outputs' keys, in groups that have no node in common."""
    models: list[tuple[set[str], set[Node]]] = []
    for key, tensors in outputs.items():
        keys = {key}
        nodes = set(graph.needed_for(tensors_in(tensors)))
        connected = [model for model in models if model[1] & nodes]
        for other_keys, other_nodes in connected:
            models.remove((other_keys, other_nodes))
            keys |= other_keys
            nodes |= other_nodes
        models.append((keys, nodes))
    return [keys for keys, _ in models]


def _sites(graph: Graph, node: Node, key: str, made_by: dict[Tensor, str]) -> Iterator[Site]:
    """Yield the node's site, and one for each step of its loop or branch."""
    operand = node.operands[0]
    dtype = graph.dtype_of(operand)
    facts = tensor_facts(dtype, operand.shape, node.results[0].shape)
    # A dynamic axis can be empty too, which only the graph knows.
    facts |= {"empty_operand": operand.empty, "empty_result": node.results[0].empty}
    facts["result_dtype"] = graph.dtype_of(node.results[0])
    facts["highest_rank"] = max(tensor.rank for tensor in (*node.operands, *node.results))
    facts["broadcasts"] = len({tensor.shape for tensor in node.operands}) > 1
    facts["several_axes"] = has_several_axes(dict(node.facts))
    producers = tuple(made_by[tensor] for tensor in node.operands if tensor in made_by)
    yield Site(key, node.op, {**facts, **dict(node.facts)}, producers)
    inner = tensor_facts(dtype, operand.shape, operand.shape)
    for i, step in enumerate(node.steps or ()):
        previous = (f"{key}.{i - 1}",) if i else ()
        yield Site(
            f"{key}.{i}", step.op, {**inner, **dict(step.facts), "inside": node.op}, previous
        )


def cut(graph: Graph, keys: frozenset[str]) -> Graph | None:
    """Return the graph without these sites, or None if no output is left.

    A cut node's operands become outputs, and its results become inputs. A step in a loop is just
    left out.
    """
    nodes = tuple(
        replace(node, cut=node.cut or str(i) in keys, steps=_kept_steps(node, i, keys))
        for i, node in enumerate(graph.nodes)
    )
    given = {item.tensor for item in graph.inputs}
    stood_in = {tensor for node in nodes if node.cut for tensor in node.results}
    outputs = _pruned(graph.outputs, stood_in)
    present = given | stood_in | set(tensors_in(outputs or ()))
    operands = (t for i, node in enumerate(nodes) if str(i) in keys for t in node.operands)
    extra = [tensor for tensor in dict.fromkeys(operands) if tensor not in present]
    if extra and isinstance(graph.outputs, Keyed):
        items = outputs.items if isinstance(outputs, Keyed) else ()
        outputs = Keyed((*items, *((f"into_cut_{t.var}", t) for t in extra)))
    elif extra and isinstance(outputs, tuple):
        outputs = (*outputs, *extra)
    elif extra:
        outputs = (outputs, *extra) if outputs else tuple(extra)
    if not outputs:
        return None
    broken_chain = graph.form is Form.SEQUENTIAL and bool(stood_in)
    form = Form.FUNCTIONAL if broken_chain else graph.form
    return replace(graph, nodes=nodes, outputs=outputs, form=form)


def _kept_steps(node: Node, index: int, keys: frozenset[str]) -> tuple[Step, ...] | None:
    if node.steps is None:
        return None
    return tuple(step for i, step in enumerate(node.steps) if f"{index}.{i}" not in keys)


def _pruned(outputs: Outputs, gone: set[Tensor]) -> Outputs | None:
    """Return the outputs without the tensors in `gone`, or None if none is left."""
    if isinstance(outputs, Tensor):
        return None if outputs in gone else outputs
    if isinstance(outputs, Keyed):
        items = [(key, kept) for key, item in outputs.items if (kept := _pruned(item, gone))]
        return Keyed(tuple(items)) if items else None
    return tuple(kept for item in outputs if (kept := _pruned(item, gone))) or None
