"""The facts about a built model that results record and known issues match."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from kconform.core.sites import Fact, Site, has_several_axes, slice_facts, tensor_facts
from kconform.judge.evidence import Reference, Slot
from kconform.worker.backend import as_numpy
from kconform.worker.gpus import on_cpu
from kconform.worker.model import interface
from kconform.worker.model.loading import keras
from kconform.worker.model.network import Call, Network, Ref, network_of, refs_in
from kconform.worker.model.subject import Subject

#: Stands for a dynamic dimension when deciding whether a slice's bound is out of range.
_LARGE = 2**30
#: Keras builds one operation for each of these pairs. The catalogue uses the shorter name.
_ALIASES = {"ops.absolute": "ops.abs", "ops.true_divide": "ops.divide"}

#: What TensorFlow takes as the name of a root scope in a graph.
_SCOPE_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\\/>-]*")


def op_names(model: Any) -> Iterator[str]:
    network = network_of(model)
    for operation in [call.operation for call in network.calls] if network else model.layers:
        if isinstance(operation, keras.Model):
            yield from op_names(operation)
        elif type(operation).__name__ != "InputLayer":
            yield op_name(operation)


@cache
def _public_functions(module_name: str) -> dict[str, str]:
    modules = {"ops.image": keras.ops.image, "ops": keras.ops}
    if "activations" in module_name:
        modules["activations"] = keras.activations
    return {
        name.replace("_", ""): f"{prefix}.{name}"
        for prefix, module in modules.items()
        for name in dir(module)
    }


def op_name(operation: Any) -> str:
    """Return the name by which known issues refer to an operation, such as `layers.Dense`."""
    cls = type(operation)
    name = cls.__name__
    if name in ("GetItem", "SlicingOpLambda"):
        return "getitem"
    if name == "TFOpLambda":
        return f"tf.{operation.symbol}"
    if getattr(keras.layers, name, None) is cls:
        return f"layers.{name}"
    if cls.__module__.startswith(("keras.src.ops", "keras.src.activations")):
        public = _public_functions(cls.__module__).get(name.lower(), name)
        return _ALIASES.get(public, public)
    return name


def sites(subject: Subject) -> list[Site]:
    """Return a site for each call in the model's graph. A subclassed model has none."""
    network = network_of(subject.model)
    if network is None:
        return []
    values = {} if subject.case.generated else _values(subject, network)
    made_by = {ref: str(i) for i, call in enumerate(network.calls) for ref in call.results}
    return [
        Site(
            str(i),
            op_name(call.operation),
            _call_facts(call, values),
            tuple(made_by[ref] for ref in call.operands if ref in made_by),
        )
        for i, call in enumerate(network.calls)
    ]


def _values(subject: Subject, network: Network) -> Mapping[Ref, Any]:
    """Return every tensor's value for the first feed, or nothing if Keras cannot compute them."""
    if subject.case.convert_only:
        return {}
    try:
        with on_cpu(subject.model), subject.eager.long_loops.traced():
            return network.run(subject.arrays(subject.feeds[0]))
    except Exception:
        return {}
    finally:
        subject.reset()


def _call_facts(call: Call, values: Mapping[Ref, Any]) -> dict[str, Fact]:
    operation, operand, result = call.operation, call.operands[0], call.results[0]
    facts = _config_facts(getattr(operation, "forward_layer", operation))
    facts["name"] = operation.name
    if type(operation).__name__ == "TFOpLambda":
        facts |= {k: v for k, v in call.kwargs.items() if isinstance(v, (str, int, float))}
    if op_name(operation) in ("ops.cast", "tf.cast"):
        facts["to"] = result.dtype
    facts.update(tensor_facts(operand.dtype, operand.shape, result.shape))
    facts["result_dtype"] = result.dtype
    facts["highest_rank"] = max(len(ref.shape) for ref in (*call.operands, *call.results))
    facts["broadcasts"] = len({tuple(ref.shape) for ref in call.operands}) > 1
    facts["several_axes"] = has_several_axes(facts)
    if values:
        facts["values"] = class_of([as_numpy(values[ref]) for ref in call.operands])
    if constants := [arg for arg in call.args if isinstance(arg, (int, float))]:
        facts["constant"] = constants[0]
    if isinstance(operation, (keras.layers.RNN, keras.layers.Bidirectional)):
        facts["masked"] = call.kwargs.get("mask") is not None
        facts["initial_state"] = call.kwargs.get("initial_state") is not None
    if "groups" in facts:
        facts["grouped"] = facts["groups"] != 1
    if op_name(operation) == "getitem":
        facts.update(_key_facts(call.kwargs.get("slice_spec", call.args[-1]), operand))
    return facts


def _key_facts(key: Any, operand: Ref) -> dict[str, Fact]:
    """Return the facts about the key of an indexing, `x[key]`."""
    parts = list(map(_plain, key if isinstance(key, (tuple, list)) else (key,)))
    if not all(part in (None, ...) or isinstance(part, (int, slice)) for part in parts):
        return {}
    sizes = [_LARGE if n is None else n for n in operand.shape]
    if not refs_in(parts):
        return slice_facts(parts, operand.shape, sizes)
    whole = [slice(None) if refs_in(part) else part for part in parts]
    steps = [part.step for part in parts if isinstance(part, slice)]
    bounds = {"tensor_bounds": True, "tensor_step": bool(refs_in(steps))}
    return slice_facts(whole, operand.shape, sizes) | bounds


def _plain(part: Any) -> Any:
    """Return one part of an index in a form that `==` can compare.

    Keras 2 keeps a slice as a dict, and an array compares element by element.
    """
    if isinstance(part, Mapping):
        return slice(part["start"], part["stop"], part["step"])
    return "array" if hasattr(part, "shape") else part


def class_of(operands: Sequence[Any]) -> str:
    """Return the class of the most extreme value: tiny, ordinary, large, huge or nonfinite."""
    floats = [np.abs(a.astype(np.float64)) for a in operands if a.dtype.kind == "f" and a.size]
    integers = [np.abs(a.astype(np.float64)) for a in operands if a.dtype.kind in "iu" and a.size]
    most = max((float(a.max()) for a in floats), default=1.0)
    if not all(np.isfinite(a).all() for a in floats):
        return "nonfinite"
    if most >= 2**23:
        return "huge"
    if most >= 20 or any(a.max() > 2**24 for a in integers):
        return "large"
    return "tiny" if most <= 1e-3 else "ordinary"


def has_a_finite_range(values: Any) -> bool:
    """Return whether a quantizer can take the least value from the greatest, in their own dtype."""
    with np.errstate(all="ignore"):
        return values.dtype.kind != "f" or not values.size or bool(np.isfinite(np.ptp(values)))


def _config_facts(operation: Any) -> dict[str, Fact]:
    facts: dict[str, Fact] = {}
    # A custom layer need not have a config; it then has only the facts about its tensors.
    with contextlib.suppress(Exception):
        for name, value in operation.get_config().items():
            if name.endswith("_regularizer"):
                facts[name] = value["class_name"] if value else "none"
            elif isinstance(value, (str, int, float)):
                facts[name] = value
            elif isinstance(value, (tuple, list)) and value:
                # Keras spells out `strides=2` as (2, 2).
                same = name != "axis" and all(item == value[0] for item in value)
                facts[name] = value[0] if same and type(value[0]) is int else str(tuple(value))
    return facts


def model_facts(
    model: Any, inputs: Sequence[Slot], reference: Reference, layout: str
) -> dict[str, Fact]:
    """Return the facts about the model as a whole: its form, its inputs and its outputs."""
    tensors = interface.symbolic(model)
    if isinstance(model, keras.Sequential):
        form = "sequential"
    else:
        form = "functional" if tensors else "subclassed"
    layers = list(model._flatten_layers(include_self=False))
    models = [each for each in (model, *layers) if isinstance(each, keras.Model)]
    held = [id(layer) for each in models for layer in each.layers if layer.weights]
    if tensors:
        input_layout = interface.layout(tensors[0])
    else:
        input_layout = "dict" if len(inputs) > 1 else "single"
    outputs = reference.outputs
    values = [each.value for sample in reference.samples[:1] for each in sample.outputs]
    given = [each for sample in reference.samples[:1] for each in sample.feed.values()]
    names = [slot.promised[0] for slot in outputs if slot.promised]
    taken = {slot.promised[-1] if slot.promised else slot.label for slot in inputs}
    layer_names = [layer.name for layer in layers if interface.authored(layer)]
    return {
        "form": form,
        "nested": any(isinstance(layer, keras.Model) for layer in layers),
        "shared_across_models": len(set(held)) < len(held),
        "weights": bool(model.weights),
        "recurrent": any(isinstance(layer, keras.layers.RNN) for layer in layers),
        "float16_policy": any(layer.compute_dtype == "float16" for layer in layers),
        "penalties": any(getattr(layer, "activity_regularizer", None) for layer in layers),
        "inputs": input_layout,
        "outputs": layout,
        "equal_outputs": len({(each.shape, each.tobytes()) for each in values}) < len(values),
        "over_ten_outputs": len(outputs) > 10,
        "dynamic": any(None in (slot.shape or ()) for slot in inputs),
        "empty_input": any(0 in (slot.shape or ()) for slot in inputs),
        "finite_range": all(map(has_a_finite_range, given)),
        "scalar_input": any(slot.shape == () for slot in inputs),
        "odd_input_name": any(_odd(slot.label) for slot in inputs),
        "odd_output_name": any(map(_odd, names)),
        "odd_layer_name": any(map(_odd, layer_names)),
        "layer_name_is_no_scope": not all(map(_SCOPE_NAME.fullmatch, layer_names)),
        "passes_input_through": any(slot.layer in taken for slot in outputs),
        "inputs_differ_in_case": len({name.lower() for name in taken}) < len(taken),
        "output_named_as_input": any(slot.label in names for slot in inputs),
        "layer_named_as_second_output": _is_named_as_second([slot.layer for slot in outputs]),
    }


def _is_named_as_second(layers: Sequence[str | None]) -> bool:
    """Return whether one output's layer is named like `split_1`, and `split` gives several."""
    stems = {re.sub(r"_\d+$", "", name) for name in layers if name and re.search(r"_\d+$", name)}
    return any(layers.count(stem) > 1 for stem in stems)


def _odd(name: str) -> bool:
    return re.fullmatch(r"[a-z][a-z0-9_]*", name) is None
