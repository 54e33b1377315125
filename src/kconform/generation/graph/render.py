"""Writes a graph as the source of a case."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterable, Sequence

from kconform.generation.graph import Form, Graph, Keyed, Node, Outputs, Tensor, tensors_in

_MODULES = ("activations", "layers", "ops", "regularizers")
#: The names that a case's source binds itself.
RESERVED = (*_MODULES, "keras", "np", "tf", "build", "inputs", "fill", "vary", "Net", "model")
_VARY = '''\
def vary(layer, seed):
    """Moves weights off their initial values, at which a lost bias would go unnoticed."""
    rng = np.random.default_rng(seed)
    for w in layer.weights:
        if "float" in str(w.dtype) and (w.trainable or "moving_" in w.name):
            terms = np.prod(w.shape) / max(w.shape[-2:]) if len(w.shape) > 1 else 1
            w.assign(np.array(w) + rng.uniform(-0.5, 0.5, w.shape) * min(1, 2 / terms**0.5))
'''
_FILL = '''\
def fill(layer, seed):
    """Default weights hide faults: a bias of zero can be dropped unnoticed."""
    rng = np.random.default_rng(seed)
    for w in layer.weights:
        low, high = (0.5, 1.5) if w.name in ("gamma", "moving_variance") else (-1, 1)
        # Wide kernels get smaller weights, so that values keep their size through many layers.
        terms = np.prod(w.shape) / max(w.shape[-2:]) if len(w.shape) > 1 else 1
        w.assign(rng.uniform(low, high, w.shape) * min(1, 2 / terms**0.5))
'''


def literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def render(graph: Graph) -> str:
    live = graph.needed_for(tensors_in(graph.outputs))
    stand_ins = {t: f"cut_{t.var}" for node in graph.nodes if node.cut for t in node.results}
    used = {*tensors_in(graph.outputs), *(t for node in live for t in node.operands)}
    names = {item.tensor: item.name for item in graph.inputs} | stand_ins
    sources = {tensor: name for tensor, name in names.items() if tensor in used}
    behind_cuts = graph.needed_for(used & set(stand_ins), through_cuts=True)
    everything = [node for node in graph.nodes if node in live or node in behind_cuts]
    feed = "stand_ins(inputs())" if stand_ins else "inputs()"
    parts = [*dict.fromkeys(node.definitions for node in everything if node.definitions)]
    parts += [_custom_layer(node) for node in everything if node.methods]
    if any(node.weights is not None and not node.users_layer for node in everything):
        parts.append(_FILL)
    if any(node.weights is not None and node.users_layer for node in everything):
        parts.append(_VARY)
    if graph.form is Form.SUBCLASSED:
        parts += _subclassed(graph, live, sources, feed)
    else:
        parts.append(_function("build()", _keras_graph(graph, live, sources)))
    entries = [
        f"    {literal(item.name)}: {item.values}.astype({_numpy_dtype(graph, item.tensor)}),"
        for item in graph.inputs
        if stand_ins or item.tensor in used
    ]
    parts.append(_function("inputs()", ["return {", *entries, "}"]))
    if stand_ins:
        parts += _stand_ins(graph, behind_cuts, sources)
    return with_imports("\n\n".join(parts))


def _numpy_dtype(graph: Graph, tensor: Tensor) -> str:
    return "object" if tensor.dtype == "string" else literal(graph.dtype_of(tensor))


def with_imports(body: str) -> str:
    """Return the source with the imports that it needs in front."""
    lines = ["import keras", "import numpy as np"]
    if re.search(r"\btf\.", body):
        lines.append("import tensorflow as tf")
    modules = [m for m in _MODULES if re.search(rf"(?<![\w.]){m}\.", body)]
    if modules:
        lines.append(f"from keras import {', '.join(modules)}")
    return "\n".join(lines) + f"\n\n\n{body}"


def _function(signature: str, lines: Iterable[str]) -> str:
    return f"def {signature}:\n" + textwrap.indent("\n".join(lines), "    ") + "\n"


def _class(name: str, base: str, methods: Iterable[str]) -> str:
    head = f"@keras.saving.register_keras_serializable()\nclass {name}({base}):\n"
    return head + textwrap.indent("\n".join(methods), "    ")


def _custom_layer(node: Node) -> str:
    methods = [node.methods]
    if node.steps is not None:
        # The last line makes every trip count, whatever the steps are.
        body = [*(step.source for step in node.steps), "return h + 0.25"]
        methods.insert(0, _function("step(self, i, h, x)", body))
        if setup := dict.fromkeys(step.setup for step in node.steps if step.setup):
            methods.insert(0, _function("build(self, input_shape)", setup))
    return _class(node.layer, "layers.Layer", methods)


def _variable(node: Node) -> str:
    """Return the name of the variable that holds a node's layer, such as `dense_3`."""
    kind = re.sub(r"\d+$", "", node.layer) if node.methods else node.layer.split(".")[-1]
    number = (node.shares or node.results[0].var)[1:]
    return f"{re.sub(r'(?<=[a-z])(?=[A-Z])', '_', kind).lower()}_{number}"


def _constructors(graph: Graph, nodes: Sequence[Node], owner: str = "") -> list[str]:
    """Return the lines that create the nodes' layers, under the graph's dtype policy."""
    made: dict[str, str] = {}
    for node in nodes:
        if node.layer:
            name = [] if node.name is None else [f"name={literal(node.name)}"]
            arguments = ", ".join([*node.arguments, *name])
            made.setdefault(_variable(node), f"{node.layer}({arguments})")
    lines = [f"{owner}{variable} = {layer}" for variable, layer in made.items()]
    if any(node.users_layer for node in nodes):
        lines.insert(0, "keras.utils.set_random_seed(0)")
    if graph.policy == "float32" or not lines:
        return lines
    policy = 'keras.mixed_precision.set_global_policy("{}")'.format
    return [policy(graph.policy), *lines, policy("float32")]


def _calls(nodes: Iterable[Node], owner: str = "") -> list[str]:
    return [
        f"{_vars(node.results)} = "
        + node.call.format(*(t.var for t in node.operands), layer=owner + _variable(node))
        for node in nodes
    ]


def _fills(nodes: Iterable[Node], owner: str = "") -> list[str]:
    """Return the lines that give the nodes' layers random weights."""
    weighted = (node for node in nodes if node.weights is not None)
    lines = (
        f"{'vary' if node.users_layer else 'fill'}({owner}{_variable(node)}, seed={node.weights})"
        for node in weighted
    )
    return list(dict.fromkeys(lines))


def _vars(tensors: Iterable[Tensor]) -> str:
    return ", ".join(tensor.var for tensor in tensors)


def _one_or_list(tensors: Sequence[Tensor]) -> str:
    return tensors[0].var if len(tensors) == 1 else f"[{_vars(tensors)}]"


def _outputs(outputs: Outputs) -> str:
    if isinstance(outputs, Tensor):
        return outputs.var
    if isinstance(outputs, Keyed):
        return "{" + ", ".join(f"{literal(k)}: {_outputs(v)}" for k, v in outputs.items) + "}"
    return "[" + ", ".join(map(_outputs, outputs)) + "]"


def _input(graph: Graph, tensor: Tensor, name: str | None = None) -> str:
    shape, dtype = tensor.shape, graph.dtype_of(tensor)
    arguments = [str(shape[1:]) if shape[:1] == (None,) else f"batch_shape={shape}"]
    if dtype != "float32":
        arguments.append(f"dtype={literal(dtype)}")
    if name is not None:
        arguments.append(f"name={literal(name)}")
    return f"{tensor.var} = keras.Input({', '.join(arguments)})"


def _keras_graph(graph: Graph, nodes: Sequence[Node], sources: dict[Tensor, str]) -> list[str]:
    """Return the body of `build()` for a Functional or Sequential model."""
    lines = _constructors(graph, nodes)
    declared = [_input(graph, tensor, name) for tensor, name in sources.items()]
    if graph.form is Form.SEQUENTIAL:
        chain = ", ".join([_vars(sources), *map(_variable, nodes)])
        lines += [*declared, f"model = keras.Sequential([{chain}])"]
        return [*lines, *_fills(nodes), "return model"]
    inner = nodes[: (len(nodes) + 1) // 2] if graph.form is Form.NESTED else []
    outer = nodes[len(inner) :]
    if inner:
        taken = [t for t in sources if any(t in node.operands for node in inner)]
        later = {*tensors_in(graph.outputs), *(t for node in outer for t in node.operands)}
        made = [t for node in inner for t in node.results if t in later]
        lines += [*(_input(graph, t) for t in taken), *_calls(inner)]
        lines.append(f"inner = keras.Model({_one_or_list(taken)}, {_one_or_list(made)})")
        declared.append(f"{_vars(made)} = inner({_one_or_list(taken)})")
    if graph.keyed_inputs and len(sources) > 1:
        inputs = _outputs(Keyed(tuple((name, tensor) for tensor, name in sources.items())))
    else:
        inputs = _one_or_list(list(sources))
    ending = f"return keras.Model({inputs}, {_outputs(graph.outputs)})"
    return [*lines, *declared, *_calls(outer), *_fills(nodes), ending]


def _subclassed(
    graph: Graph, nodes: Sequence[Node], sources: dict[Tensor, str], feed: str
) -> list[str]:
    """Return the definitions of a subclassed model: SHAPES, its class and `build()`."""
    setup = ["super().__init__(**kwargs)", *_constructors(graph, nodes, "self.")]
    if len(sources) == 1:
        argument = _vars(sources)
        unpack = []
        feed += f"[{literal(*sources.values())}]"
    else:
        argument = "feed"
        unpack = [f"{tensor.var} = feed[{literal(name)}]" for tensor, name in sources.items()]
    call = [*unpack, *_calls(nodes, "self."), f"return {_outputs(graph.outputs)}"]
    methods = [
        _function("__init__(self, **kwargs)", setup),
        _function(f"call(self, {argument})", call),
    ]
    shapes = ", ".join(f"{literal(name)}: {tensor.shape}" for tensor, name in sources.items())
    return [
        f"SHAPES = {{{shapes}}}\n",
        _class("Net", "keras.Model", methods),
        _function(
            "build()", ["model = Net()", f"model({feed})", *_fills(nodes, "model."), "return model"]
        ),
    ]


def _stand_ins(graph: Graph, nodes: Sequence[Node], sources: dict[Tensor, str]) -> list[str]:
    """Return the source of `stand_ins`, which turns the original inputs into a cut model's.

    It has Keras compute the results of the cut nodes, which are inputs of the cut model.
    """
    given = {item.tensor: item.name for item in graph.inputs}
    lines = _constructors(graph, nodes)
    # An input that nothing reads may hold text, which only TensorFlow can convert.
    read = {*sources, *(tensor for node in nodes for tensor in node.operands)}
    lines += [
        f"{tensor.var} = keras.ops.convert_to_tensor(feed[{literal(name)}])"
        for tensor, name in given.items()
        if tensor in read
    ]
    if fills := _fills(nodes):
        # The first pass makes the weights.
        lines += [*_calls(nodes), *fills]
    values = ", ".join(
        f"{literal(name)}: np.array({t.var}, {_numpy_dtype(graph, t)})"
        for t, name in sources.items()
    )
    dynamic = [name for tensor, name in given.items() if tensor.dims[0].dynamic]
    return [
        f"DYNAMIC = [{', '.join(map(literal, dynamic))}]\n",
        _function("stand_ins(feed)", [*lines, *_calls(nodes), f"return {{{values}}}"]),
    ]
