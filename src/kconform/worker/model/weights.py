"""Gives an untrained model weights under which its outputs depend on its inputs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kconform.worker.model.loading import keras


def randomize(model: Any, inputs: Any) -> None:
    rng = np.random.default_rng(0)
    for weight in model.weights:
        name = weight.name.split("/")[-1].split(":")[0]
        shape = tuple(weight.shape)
        if "float" not in str(weight.dtype) or name in ("mean", "variance", "moving_variance"):
            continue
        if name in ("gamma", "scale"):
            weight.assign(rng.uniform(0.5, 1.0, shape))
        elif len(shape) < 2 or name in ("bias", "beta", "embeddings"):
            # Mostly positive, which keeps most ReLUs open and the network from turning chaotic.
            weight.assign(rng.uniform(-0.25, 0.75, shape) * (0.2 if name == "bias" else 1))
        else:
            weight.assign(rng.uniform(-1, 1, shape) * math.sqrt(3 / math.prod(shape[:-1])))
    _settle_batch_norms(model, inputs)


def _settle_batch_norms(model: Any, inputs: Any) -> None:
    """Statistics that fit the activations keep a deep network's signal from fading."""
    norms = [x for x in model._flatten_layers() if isinstance(x, keras.layers.BatchNormalization)]
    settings = [(layer, layer.momentum, layer.trainable) for layer in norms]
    for layer in norms:
        layer.momentum, layer.trainable = 0.0, True
    if norms:
        model(inputs, training=True)
    for layer, momentum, trainable in settings:
        layer.momentum, layer.trainable = momentum, trainable
        # So few samples make some channels look constant, and those would be blown up.
        variance = np.asarray(layer.moving_variance)
        layer.moving_variance.assign(np.maximum(variance, variance.mean() / 4))
