"""Penalties, and layers that must do nothing at inference."""

from __future__ import annotations

from typing import Any

from kconform.generation.constructs.plain import with_features
from kconform.generation.constructs.record import construct
from kconform.generation.graph import Tensor, fixed
from kconform.generation.graph.assembly import Code, changed
from kconform.generation.graph.builder import Builder

_ADD_LOSS = """\
def call(self, x):
    self.add_loss({factor} * {penalty})
    return x * 0.5

def compute_output_shape(self, input_shape):
    return input_shape
"""
_PENALTIES = {
    "square": "ops.sum(ops.square(x))",
    "abs": "ops.mean(ops.abs(x))",
}


def _factor(b: Builder) -> float:
    return b.choose(0.01, 0.25, 1e-4)


def _penalties(b: Builder, *targets: str) -> dict[str, Any]:
    """Draw regularizer arguments for at least one of the targets, such as "kernel" or "bias"."""
    certain = b.choose(*targets)
    config = {}
    for target in targets:
        if target == certain or b.flag(one_in=3):
            kind = b.choose("L2", "L1", "L1L2")
            factors = [_factor(b) for _ in range(2 if kind == "L1L2" else 1)]
            source = f"regularizers.{kind}({', '.join(map(str, factors))})"
            config[f"{target}_regularizer"] = Code(source, kind)
    return config


@construct(static_axes=[-1])
def dense(b: Builder, x: Tensor) -> None:
    units = b.size()
    config = {"units": units, "activation": b.choose("linear", "relu", "tanh")}
    config = changed(config, activation="linear") | _penalties(b, "kernel", "bias", "activity")
    b.layer("Dense", [x], [with_features(x, units)], config, weights=True)


@construct(ranks=(3, 4), static_axes=[1, -2, -1])
def convolution(b: Builder, x: Tensor) -> None:
    filters = b.size(3)
    config = {"filters": filters, "kernel_size": b.choose(2, 1, 3), "padding": "same"}
    config |= _penalties(b, "kernel", "bias", "activity")
    result = Tensor(x.dims[:-1] + fixed(filters))
    b.layer(f"Conv{x.rank - 2}D", [x], [result], config, weights=True)


@construct(static_axes=[-1])
def batch_norm(b: Builder, x: Tensor) -> None:
    b.layer("BatchNormalization", [x], [x], _penalties(b, "gamma", "beta"), weights=True)


@construct()
def activity(b: Builder, x: Tensor) -> None:
    names = b.choose(("l2",), ("l1",), ("l1", "l2"))
    config = {name: _factor(b) for name in names}
    facts = {"activity_regularizer": "".join(names).upper()}
    b.layer("ActivityRegularization", [x], [x], config, facts=facts)


@construct()
def add_loss(b: Builder, x: Tensor) -> None:
    penalty = b.choose(*_PENALTIES)
    methods = _ADD_LOSS.format(factor=_factor(b), penalty=_PENALTIES[penalty])
    b.custom("layers.Layer.add_loss", "Penalty", [x], [x], methods, penalty=penalty)


@construct()
def dropout(b: Builder, x: Tensor) -> None:
    spatial = [f"SpatialDropout{x.rank - 2}D"] if x.rank > 2 else []
    kind = b.choose("Dropout", "GaussianDropout", "AlphaDropout", *spatial)
    config: dict[str, Any] = {"rate": b.choose(0.5, 0.1, 0.9)}
    if kind == "Dropout" and b.flag(one_in=3):
        config["noise_shape"] = (None, *[1] * (x.rank - 1))
    b.layer(kind, [x], [x], config)


@construct()
def noise(b: Builder, x: Tensor) -> None:
    b.layer("GaussianNoise", [x], [x], {"stddev": b.choose(0.5, 0.01)})


PENALTIES = (dense, activity, add_loss, convolution, batch_norm)
TRAINING_ONLY = (dropout, noise)
