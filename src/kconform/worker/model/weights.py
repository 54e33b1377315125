"""Gives a model other weights: random ones, or those that it has on another back end."""

from __future__ import annotations

import math
import os
import pickle
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kconform.core.case import Case
from kconform.worker.model.loading import keras
from kconform.worker.steps import once

if TYPE_CHECKING:
    from kconform.worker.model.subject import Subject


def saved(subject: Subject, folder: Path) -> str:
    """Write the weights of the subject's whole model into the folder, and return the path."""
    subject.eager.reset()
    handle, path = tempfile.mkstemp(".pickle", "weights", folder)
    with os.fdopen(handle, "wb") as file:
        pickle.dump(subject.whole.get_weights(), file)
    return path


def restore(model: Any, path: str) -> None:
    """Give the model the weights that `saved` wrote."""
    model.set_weights(pickle.loads(Path(path).read_bytes()))
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.Normalization):
            # It computes with copies of its weights.
            layer.finalize_state()


def carried(subject: Subject) -> Case:
    """Return a case with which any back end builds this model with the same weights.

    It is set to convert only, so that building it does not run the model.
    """
    case = subject.case
    path = case.setup.weights or once(subject.shared, saved, lambda: saved(subject, subject.folder))
    setup = replace(case.setup, weights=path, random_weights=False, probes=(), fitness=None)
    return replace(case, convert_only=True, setup=setup)


def randomize(model: Any, inputs: Any) -> None:
    """Give an untrained model weights under which its outputs depend on its inputs."""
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
    """Set each batch normalization's statistics to those of these inputs.

    Statistics that fit the activations keep a deep network's signal from fading.
    """
    norms = [x for x in model._flatten_layers() if isinstance(x, keras.layers.BatchNormalization)]
    settings = [(layer, layer.momentum, layer.trainable) for layer in norms]
    for layer in norms:
        layer.momentum, layer.trainable = 0.0, True
    if norms:
        model(inputs, training=True)
    for layer, momentum, trainable in settings:
        layer.momentum, layer.trainable = momentum, trainable
        # So few samples make some channels look constant, and those would be blown up.
        variance = np.asarray(layer.moving_variance.numpy())
        layer.moving_variance.assign(np.maximum(variance, variance.mean() / 4))
