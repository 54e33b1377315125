"""Folds primitives into layers: MatMul, Add and Sigmoid become Dense(10 -> 5, sigmoid)."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, MutableMapping
from dataclasses import replace

from kconform.core.model_graph import GraphOp, GraphTensor, ModelGraph
from kconform.own_model.inspection.rows import needs, ordered


def _each(names: str, meaning: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), meaning)


#: Keyed by the op's name in lower case without underscores, which most formats agree on.
_LAYERS = {
    **_each("matmul gemm fullyconnected linear batchmatmul dense", "Dense"),
    **_each("conv conv1d conv2d conv3d", "Conv"),
    **_each("depthwiseconv1d depthwiseconv2d depthwiseconv2dnative", "DepthwiseConv"),
    **_each("convtranspose transposeconv conv1dtranspose conv2dtranspose", "ConvTranspose"),
    **_each("batchnormalization batchnorm", "BatchNormalization"),
    **_each("layernormalization layernorm", "LayerNormalization"),
    **_each("maxpool maxpool2d", "MaxPooling"),
    **_each("averagepool averagepool2d avgpool", "AveragePooling"),
    **_each("globalaveragepool", "GlobalAveragePooling"),
    **_each("globalmaxpool", "GlobalMaxPooling"),
}
_ACTIVATIONS = {
    **{name: name for name in ("relu", "relu6", "sigmoid", "tanh", "softmax", "elu", "selu")},
    **{name: name for name in ("gelu", "silu", "softplus", "softsign", "clip")},
    "logistic": "sigmoid",
    "leakyrelu": "leaky_relu",
    "logsoftmax": "log_softmax",
    **_each("hardsigmoid sigmoidhard", "hard_sigmoid"),
    "hardswish": "hard_silu",
}
_WEIGHTED = ("Dense", "Conv", "DepthwiseConv", "ConvTranspose")
_LAYOUT_CHANGES = ([0, 3, 1, 2], [0, 2, 3, 1], [0, 4, 1, 2, 3], [0, 2, 3, 4, 1])


def _key(operation: GraphOp) -> str:
    return operation.op.lower().replace("_", "")


def folded(graph: ModelGraph, outer: MutableMapping[str, GraphTensor] | None = None) -> ModelGraph:
    """Return the graph with its primitives folded into layers. `outer` has enclosing tensors."""
    return _Folder(graph, ChainMap(graph.tensors, outer or {})).graph()


class _Folder:
    def __init__(self, graph: ModelGraph, tensors: MutableMapping[str, GraphTensor]) -> None:
        self._graph = graph
        self._tensors = tensors
        #: For a tensor that is computed from constants alone: those constants.
        self._made_of = {name: [name] for name, tensor in tensors.items() if tensor.constant}
        self._operations = []
        for op in ordered(graph):
            settled = all(name in self._made_of for name in needs(op)) and "Random" not in op.op
            if settled and not op.bodies and not set(op.outputs) & set(graph.outputs):
                sources = [source for name in op.inputs for source in self._made_of[name]]
                self._made_of |= {name: [*sources, name] for name in op.outputs}
            else:
                self._operations.append(op)
        self._users: dict[str, list[GraphOp]] = {}
        for op in self._operations:
            for name in dict.fromkeys(needs(op)):
                self._users.setdefault(name, []).append(op)
        self._taken: set[int] = set()

    def graph(self) -> ModelGraph:
        layers = [self._layer(op) for op in self._operations if id(op) not in self._taken]
        return replace(self._graph, operations=layers)

    def _users_of(self, op: GraphOp) -> list[GraphOp]:
        """Return the op's consumers that are not yet folded.

        An op that has several results, or gives an output of the graph, counts as having none.
        """
        if len(op.outputs) != 1 or op.outputs[0] in self._graph.outputs:
            return []
        return [user for user in self._users.get(op.outputs[0], ()) if id(user) not in self._taken]

    def _extend(self, chain: list[GraphOp], fits: Callable[[GraphOp], object]) -> bool:
        """Add the last op's only consumer to the chain, and return whether that was done.

        The consumer must fit, and its other operands must be constants.
        """
        users = self._users_of(chain[-1])
        alone = bool(users) and len(self._users.get(chain[-1].outputs[0], ())) == 1
        if alone and fits(users[0]) and len(self._variables(users[0])) == 1:
            chain.append(users[0])
            return True
        return False

    def _variables(self, op: GraphOp) -> list[str]:
        return [name for name in op.inputs if name not in self._made_of]

    def _kind(self, op: GraphOp) -> str | None:
        kind = _LAYERS.get(_key(op))
        constants = len(op.inputs) - len(self._variables(op))
        return None if kind in _WEIGHTED and not constants else kind

    def _layer(self, first: GraphOp) -> GraphOp:
        """Return the layer that begins with this op, and mark the ops in it as taken."""
        chain = [first]
        if _changes_layout(first):
            self._extend(chain, lambda op: self._kind(op) not in (None, "Dense"))
        core = chain[-1]
        kind, activation = self._kind(core), core.attrs.get("activation")
        if kind in _WEIGHTED and not activation:
            if kind != "Dense":
                self._extend(chain, _changes_layout)
            self._extend(chain, lambda op: _key(op) in ("add", "biasadd"))
            activation = _ACTIVATIONS[_key(chain[-1])] if self._extend(chain, _activates) else None
        elif _key(core) == "mul" and self._has_weights(core):
            if self._extend(chain, lambda op: _key(op) == "add" and self._has_weights(op)):
                kind, activation = "BatchNormalization", chain[-1].attrs.get("activation")
        elif _activates(core):
            kind, activation = "Activation", self._gated(chain) or _ACTIVATIONS[_key(core)]
        if kind and kind != "Dense" and _changes_layout(first):
            self._extend(chain, _changes_layout)
        self._taken.update(map(id, chain))
        inner = {name for op in chain for name in op.outputs}
        inputs = [s for op in chain for n in op.inputs if n not in inner for s in self._sources(n)]
        return GraphOp(
            core.name,
            self._name(kind, core) if kind else core.op,
            inputs,
            chain[-1].outputs,
            bodies={name: folded(body, self._tensors) for name, body in core.bodies.items()},
            label=core.label or self._label(kind, core, activation),
        )

    def _sources(self, name: str) -> list[str]:
        return self._made_of.get(name, [name])

    def _has_weights(self, op: GraphOp) -> bool:
        sources = (source for name in op.inputs for source in self._made_of.get(name, ()))
        return any(self._tensors.get(source, GraphTensor()).params for source in sources)

    def _gated(self, chain: list[GraphOp]) -> str | None:
        """Fold x * sigmoid(x) or its hard form into the chain, and return the activation's name."""
        gate, users = chain[-1], self._users_of(chain[-1])
        name = {"sigmoid": "silu", "hard_sigmoid": "hard_silu"}.get(_ACTIVATIONS[_key(gate)])
        shapes = [(_key(user), set(user.inputs)) for user in users]
        if name and shapes == [("mul", {gate.inputs[0], gate.outputs[0]})]:
            chain.append(users[0])
            return name
        return None

    def _shape(self, name: str) -> list[int | str | None]:
        return self._tensors.get(name, GraphTensor()).shape or []

    def _name(self, kind: str, core: GraphOp) -> str:
        rank = len(self._shape(core.outputs[0])) - 2
        if rank < 1 or not ("Conv" in kind or "Pooling" in kind):
            return kind
        if kind == "Conv" and 1 < core.attrs.get("groups", 1) == self._channels(core)[0]:
            kind = "DepthwiseConv"
        return f"Conv{rank}DTranspose" if kind == "ConvTranspose" else f"{kind}{rank}D"

    def _channels(self, core: GraphOp) -> list[int | str | None]:
        """Return the number of channels in the op's operand and in its result."""
        axis = 1 if core.attrs.get("channels_first") else -1
        shapes = map(self._shape, (self._variables(core)[0], core.outputs[0]))
        return [shape[axis] if len(shape) > 1 else None for shape in shapes]

    def _label(self, kind: str | None, core: GraphOp, activation: str | None) -> str | None:
        parts = []
        if kind in _WEIGHTED:
            parts.append(" -> ".join(str(size or "?") for size in self._channels(core)))
        if core.attrs.get("kernel"):
            parts.append("x".join(map(str, core.attrs["kernel"])))
        if max(core.attrs.get("strides") or [1]) > 1:
            parts.append("stride " + "x".join(map(str, dict.fromkeys(core.attrs["strides"]))))
        if activation:
            parts.append(activation)
        if not parts:
            return None
        name = self._name(kind, core) if kind else core.op
        return f"{name}({', '.join(parts)})"


def _changes_layout(op: GraphOp) -> bool:
    return _key(op) == "transpose" and op.attrs.get("perm") in _LAYOUT_CHANGES


def _activates(op: GraphOp) -> bool:
    return _key(op) in _ACTIVATIONS
