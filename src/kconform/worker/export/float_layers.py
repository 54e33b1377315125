"""For an unfit file: searches for the layers to leave in floats, on rows that are not held out."""

from __future__ import annotations

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from kconform.core.fitness import LEAST_SQNR, Limits, bearings
from kconform.core.options import IN_FLOATS, TRIAL
from kconform.core.route import Check
from kconform.judge.quantized.faithfulness import mean_error
from kconform.judge.quantized.fewest import Layers, fewest
from kconform.judge.quantized.layers import most_harmful
from kconform.judge.quantized.saturation import likely_bounds
from kconform.judge.quantized.simulation import Results, Simulation
from kconform.judge.quantized.twin import LARGE
from kconform.worker.export.trials import FAILURES, Remade, Remaker
from kconform.worker.fitness import figures, streamed
from kconform.worker.job import Artifact
from kconform.worker.layer_names import is_a_layer, layer_namer
from kconform.worker.model.holdout import rows_in
from kconform.worker.quantized import twin_of

#: The shares of a limit to aim at. The first leaves room for rows that are worse than these.
_GOALS = (0.7, 1.0)
#: Each try takes seconds for a large model.
_MOST_TRIES_IF_LARGE = 32


@dataclass(frozen=True)
class _Trial:
    #: The largest share of a limit that an output takes up.
    used: float
    size: int = 0
    #: In dB, of the noisiest output.
    sqnr: float = math.inf


def search(check: dict[str, Any], limits: dict[str, Any]) -> dict[str, Any] | None:
    """Return the layers, and the bytes that they add. None if no quantized file is fit."""
    try:
        return _FloatSearch(Check.from_json(check), Limits(**limits)).answer()
    except FAILURES:
        return None


class _FloatSearch:
    def __init__(self, check: Check, limits: Limits) -> None:
        self._remaker, self._limits = Remaker(check), limits
        self._options = {**dict(check.route.options), TRIAL: True}
        batches = self._remaker.subject.batches
        self._rows = {
            number: np.ones(rows_in(batch.feed), bool)
            for number, batch in enumerate(batches)
            if batch.variation is None and not batch.held_out
        }
        self._names = [slot.label for slot in self._remaker.reference.outputs]
        self._tried = cache(self._try)

    def answer(self) -> dict[str, Any] | None:
        groups, costs, plain_size = self._ranked()
        most_tries = _MOST_TRIES_IF_LARGE if sum(costs.values()) > LARGE else math.inf
        for goal in _GOALS:
            layers = fewest(groups, costs, partial(self._is_within, goal), most_tries)
            if layers and self._keeps_a_kernel(layers):
                # A tensor that the quantizer itself made belongs to no layer.
                named = Layers(filter(is_a_layer, layers))
                if named and self._is_within(goal, named):
                    layers = named
                in_order = [layer for layer in costs if layer in layers]
                return {"layers": in_order, "cost": self._tried(layers).size - plain_size}
        return None

    def _is_within(self, goal: float, layers: Layers) -> bool:
        trial = self._tried(layers)
        return trial.used <= goal and trial.sqnr >= LEAST_SQNR

    def _keeps_a_kernel(self, layers: Layers) -> bool:
        """Return whether the file still has a matrix or a filter in integers."""
        with self._made(layers) as made:
            weights = twin_of(made.artifact).weights if made.artifact.twin else ()
        return any(weight.values.ndim > 1 for weight in weights)

    def _made(self, layers: Layers) -> AbstractContextManager[Remade]:
        return self._remaker.made({**self._options, IN_FLOATS: tuple(sorted(layers))})

    def _ranked(self) -> tuple[list[Layers], dict[str, int], int]:
        """Return what `most_harmful` does, and the size of the file with no layer in floats."""
        with self._remaker.made(self._options) as plain:
            return *self._most_harmful(plain.artifact), plain.size

    def _most_harmful(self, plain: Artifact) -> tuple[list[Layers], dict[str, int]]:
        remaker, numbers = self._remaker, list(self._rows)
        # A trial is not calibrated on the second batch, so what is clipped there counts.
        some = numbers[:2]
        ports = [port.names[0] for port in plain.outputs or ()]
        simulation = Simulation(twin_of(plain), [remaker.arrays(plain, n) for n in some])

        def distance(results: Results) -> float:
            return sum(
                mean_error(expected.value, got[ports.index(name)])
                for number, got in zip(some, results, strict=True)
                for name, expected in zip(
                    self._names, remaker.reference.samples[number].outputs, strict=True
                )
            )

        own = likely_bounds(simulation, distance)
        return most_harmful(simulation, own, layer_namer(remaker.subject, self._names))

    def _try(self, layers: Layers) -> _Trial:
        subject, reference = self._remaker.subject, self._remaker.reference
        try:
            with self._made(layers) as made:
                answers = streamed(subject, made.artifact, reference, list(self._rows))
        except FAILURES:
            return _Trial(math.inf)
        if len(answers) < len(self._rows):
            return _Trial(math.inf)
        numbered = dict(zip(self._rows, answers, strict=True))
        outputs = figures(subject, reference, numbered, self._rows, self._names)
        used = max((each.used for each in bearings(outputs, self._limits)), default=math.inf)
        sqnr = min((each.sqnr for each in outputs if each.sqnr is not None), default=math.inf)
        return _Trial(used, made.size, sqnr)
