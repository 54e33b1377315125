"""Python source for arrays, layers and calls of a built model."""

from __future__ import annotations

import inspect
import math
import pkgutil
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.core.source import Prelude
from kconform.core.text import quoted
from kconform.judge.evidence import Array
from kconform.worker.model.facts import op_name
from kconform.worker.model.loading import keras
from kconform.worker.model.network import Call, Ref

#: A larger constant inside a model is data, which has no place in a short script.
_MOST_CONSTANT_ELEMENTS = 256
#: An array with more integers than this holds data, and not axes or sizes.
_MOST_PLAIN_INTEGERS = 8


class NoSource(Exception):
    """Some part of the model has no short source."""


def array_source(array: Array) -> str:
    if array.dtype == object and all(isinstance(item, str) for item in array.flat):
        return f"np.array({quoted(array.tolist())}, object)"
    if array.dtype.kind not in "biuf":
        raise NoSource(f"an array of {array.dtype}")
    if not array.size:
        return f'np.zeros({array.shape}, "{array.dtype}")'

    def nested(item: Any) -> str:
        if np.ndim(item):
            return f"[{', '.join(map(nested, item))}]"
        # NumPy prints the fewest digits that give the same number in its dtype.
        return str(item).replace("inf", "np.inf").replace("nan", "np.nan")

    return f'np.array({nested(array[()])}, "{array.dtype}")'


class ExpressionWriter:
    def __init__(self, prelude: Prelude, private: bool = False) -> None:
        """With `private`, stand-ins are written for the arrays and vocabularies inside a model."""
        self._private = private
        self._prelude = prelude
        self.variables: dict[Ref, str] = {}

    def value(self, value: Any) -> str:
        if isinstance(value, Ref):
            return self.variables[value]
        if isinstance(value, str):
            return quoted(value)
        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        if value is Ellipsis:
            return "..."
        if value is None or isinstance(value, (bool, int, float)):
            return str(value)
        if isinstance(value, Mapping):
            return self._serialized(value) if "class_name" in value else self._dict(value)
        if self._private and _is_data(value):
            return _stand_in(value)
        if isinstance(value, (list, tuple)):
            items = ", ".join(map(self.value, value))
            if isinstance(value, list):
                return f"[{items}]"
            return f"({items},)" if len(value) == 1 else f"({items})"
        if isinstance(value, tf.DType):
            return f'"{value.name}"'
        constant = isinstance(value, (np.ndarray, np.generic, tf.Tensor))
        if constant and np.size(value) <= _MOST_CONSTANT_ELEMENTS:
            return array_source(np.asarray(value))
        raise NoSource(f"an argument of the type {type(value).__name__}")

    def _dict(self, value: Mapping[Any, Any]) -> str:
        return "{" + ", ".join(f"{self.value(k)}: {self.value(v)}" for k, v in value.items()) + "}"

    def _serialized(self, value: Mapping[str, Any]) -> str:
        """Return the source of an object that is serialized inside a layer's config."""
        kind, config = value["class_name"], value.get("config")
        if kind.endswith("Policy") and isinstance(config, Mapping):
            return self.value(_policy_name(value))
        if kind == "__tuple__" and isinstance(config, Mapping):
            return self.value(tuple(config["value"]))
        if isinstance(config, Mapping) and hasattr(keras.regularizers, kind):
            return f"keras.regularizers.{kind}({self._keywords(config)})"
        if kind not in ("function", "__lambda__"):
            try:
                return self.layer(keras.layers.deserialize(dict(value)))
            except (TypeError, ValueError):
                pass
        raise NoSource(f"a {kind} in a layer's config")

    def _keywords(self, arguments: Mapping[str, Any]) -> str:
        return ", ".join(f"{name}={self.value(value)}" for name, value in arguments.items())

    def layer(self, layer: Any, name: str | None = None) -> str:
        cls = type(layer)
        maker, omitted = f"layers.{cls.__name__}", {}
        try:
            if getattr(keras.layers, cls.__name__, None) is not cls:
                maker, omitted = self._maker(cls), dict(_omitted(layer))
            config = _needed(layer) | omitted
        except (OSError, TypeError, ValueError, NotImplementedError) as error:
            raise NoSource(f"{cls.__name__}: {error}") from None
        if self._private and (words := config.get("vocabulary")) is not None:
            config["vocabulary"] = _other_words(words)
        if name:
            config["name"] = name
        return f"{maker}({self._keywords(config)})"

    def _maker(self, cls: type) -> str:
        if cls.__module__.split(".")[0] in ("keras", "tf_keras"):
            raise NoSource(f"{cls.__name__} is no public layer")
        self._prelude.define(cls)
        return cls.__name__

    def arguments(self, call: Call) -> str:
        kwargs = {name: value for name, value in call.kwargs.items() if value is not None}
        return ", ".join(filter(None, [*map(self.value, call.args), self._keywords(kwargs)]))

    def operation(self, call: Call) -> str | None:
        """Return the source of a call that is a function or an index, or None for a layer."""
        name = op_name(call.operation)
        if name == "getitem":
            key = call.args[1]
            parts = key if isinstance(key, (tuple, list)) else (key,)
            lone = "," if len(parts) == 1 and not isinstance(parts[0], int) else ""
            return f"{self.value(call.args[0])}[{', '.join(map(self._index, parts))}{lone}]"
        if name.startswith("tf."):
            return f"{name}({self.arguments(call)})"
        if isinstance(call.operation, keras.layers.Layer):
            return None
        if not name.startswith(("ops.", "activations.")):
            raise NoSource(f"{name} is no public operation")
        return f"{name}({self._function_arguments(call, pkgutil.resolve_name(f'keras.{name}'))})"

    def _index(self, part: Any) -> str:
        if isinstance(part, Mapping):
            part = slice(part["start"], part["stop"], part["step"])
        if not isinstance(part, slice):
            return self.value(part)
        bounds = ("" if n is None else self.value(n) for n in (part.start, part.stop, part.step))
        return ":".join(bounds).removesuffix(":")

    def _function_arguments(self, call: Call, function: Any) -> str:
        """Return the arguments with which to call the operation's public function.

        A Keras operation stores some of them as attributes, and is called with the others.
        """
        operation = call.operation
        bound = inspect.signature(operation.call).bind(*call.args, **call.kwargs).arguments
        try:
            kept = operation.get_config()
        except NotImplementedError:
            kept = {}
        parameters = inspect.signature(function).parameters
        given = {**kept, **vars(operation), **bound}
        # `call` need not name its tensors as the function does.
        unclaimed = [value for name, value in bound.items() if name not in parameters]
        parts: list[str] = []
        for name, parameter in parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                parts += map(self.value, given[name] if name in given else unclaimed.pop(0))
            elif parameter.kind is parameter.VAR_KEYWORD:
                continue
            elif parameter.default is parameter.empty:
                if name not in given and not unclaimed:
                    raise NoSource(f"{function.__name__} without its argument {name}")
                parts.append(self.value(given[name] if name in given else unclaimed.pop(0)))
            elif name in given and self.value(given[name]) != self.value(parameter.default):
                parts.append(f"{name}={self.value(given[name])}")
        return ", ".join(parts)


def _is_data(value: Any) -> bool:
    """Return whether an argument may hold the user's data.

    Axes, sizes and a lone factor only describe the model. Several floats may be weights.
    """
    if not isinstance(value, (list, tuple, np.ndarray, tf.Tensor)):
        return False
    items = np.ravel(value).tolist() if hasattr(value, "shape") else tf.nest.flatten(value)
    if all(type(item) is int for item in items):
        return hasattr(value, "shape") and len(items) > _MOST_PLAIN_INTEGERS
    return len(items) > 1 and all(isinstance(item, (float, int, np.floating)) for item in items)


def _stand_in(value: Any) -> str:
    """Return the source of other values with the same shape.

    They are positive and rising, which suits variances and boundaries too.
    """
    array = np.asarray(value)
    source = f"np.linspace(0.5, 1.5, {array.size}).reshape({array.shape})"
    return f'{source}.astype("{array.dtype}")' if hasattr(value, "shape") else f"{source}.tolist()"


def _other_words(words: Any) -> list[Any]:
    if isinstance(words, (str, Mapping)) or len(words) > _MOST_CONSTANT_ELEMENTS:
        raise NoSource("a large vocabulary")
    return [f"w{n}" if isinstance(word, str) else n + 1 for n, word in enumerate(words)]


def _policy_name(policy: Mapping[str, Any]) -> str:
    """Return a dtype policy's name. The config of a quantized one has only the name's parts."""
    config = policy["config"]
    return str(config.get("name") or f"{config.get('mode')}_from_{config.get('source_name')}")


def _needed(layer: Any) -> dict[str, Any]:
    """Return the entries of the layer's config that make a difference to the layer.

    Initializers make none, since the weights are set afterwards.
    """

    def essence(config: Any) -> Any:
        if isinstance(config, Mapping):
            if str(config.get("class_name")).endswith("Policy"):
                return _policy_name(config)
            skipped = ("name", "trainable", "shared_object_id", "build_config", "batch_input_shape")
            keys = (k for k in config if k not in skipped and not k.endswith("_initializer"))
            return {key: essence(config[key]) for key in keys}
        return list(map(essence, config)) if isinstance(config, (list, tuple)) else config

    config = layer.get_config()
    whole = repr(essence(config))
    needed = {key: config[key] for key in essence(config)}
    # A layer without a dtype would take the case's global policy, which the script does not set.
    kept = [] if layer.dtype_policy.name == "float32" else ["dtype"]
    for key in [key for key in needed if key not in kept]:
        rest = {name: value for name, value in needed.items() if name != key}
        try:
            same = repr(essence(type(layer).from_config(dict(rest)).get_config())) == whole
        except Exception:
            same = False
        if same:
            needed = rest
    return needed


def _omitted(layer: Any) -> Iterator[tuple[str, Any]]:
    """Yield the arguments that a custom layer's config leaves out, read from its attributes."""
    config = layer.get_config()
    for name, parameter in inspect.signature(type(layer).__init__).parameters.items():
        value = getattr(layer, name, getattr(layer, f"_{name}", None))
        plain = isinstance(value, (bool, int, float, str, tuple, list))
        if plain and name not in config and value != parameter.default:
            yield name, value
