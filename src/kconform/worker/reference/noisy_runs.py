"""Runs a trace with rounding noise, as often as an allowance takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from kconform.judge.allowance import Unmeasurable, allowance
from kconform.judge.evidence import Array
from kconform.worker.reference.interpreter import Hook, TooLong, Value


class NoisyRuns:
    """The runs of one trace on one set of inputs. Each is made once, when it is first needed."""

    def __init__(
        self,
        run: Callable[[Hook, float], list[Value]],
        noise: Callable[[int], Hook],
        clean: Sequence[Value],
        steps: int,
    ) -> None:
        """`run` takes a hook and a budget of ops, and `noise` makes the hook for a run's number.

        `clean` and `steps` are the results and the number of ops of a run without noise.
        """
        self._run, self._noise, self.clean = run, noise, clean
        # Noise can keep a loop from converging.
        self._budget = 10 * steps + 1000
        self._runs: list[list[Array] | None] = []

    @property
    def elements(self) -> int:
        each: int = sum(value.tensor.shape.num_elements() for value in self.clean)
        return each * (1 + len(self._runs))

    def allowance(self, tensor: int, count: int) -> Array | None:
        """Return the allowance of one of the results, from the first `count` runs."""
        while len(self._runs) < count:
            try:
                values = self._run(self._noise(len(self._runs)), self._budget)
                self._runs.append([np.array(value.tensor) for value in values])
            except (TooLong, tf.errors.InvalidArgumentError):
                # The second is from an index that noise has pushed out of range.
                self._runs.append(None)
        if not (finished := [run[tensor] for run in self._runs[:count] if run is not None]):
            raise Unmeasurable("no run with noise came to an end")
        return allowance(np.array(self.clean[tensor].tensor), finished)
