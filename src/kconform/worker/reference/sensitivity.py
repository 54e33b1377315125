"""Measures how far rounding can move a model's results. One measurement serves every route."""

from __future__ import annotations

import contextlib
import math
import pkgutil
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from kconform.core.precision import Precision
from kconform.judge.allowance import Unmeasurable
from kconform.judge.evidence import Array, Expected
from kconform.worker import tracing
from kconform.worker.gpus import on_cpu
from kconform.worker.job import step_key
from kconform.worker.messages import summarize
from kconform.worker.model.subject import Subject
from kconform.worker.reference.interpreter import Hook, Program, Value
from kconform.worker.reference.noise import RangeWatch
from kconform.worker.reference.noisy_runs import CONFIRMING_RUNS, RUNS, NoisyRuns

#: A large model gets fewer of those, so that they compute no more elements than this.
MOST_ELEMENTS = 10**9


class Sensitivity:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        #: Called before each noisy run, so that only a run that hangs counts as a timeout.
        self.on_progress: Callable[[], None] = lambda: None
        self.has_losses = True
        self._elements = 1
        self._clean: dict[int, tuple[list[Value], int]] = {}
        self._noisy: dict[tuple[int, Precision], NoisyRuns] = {}

    def expected(
        self, sample: int, values: Sequence[Array], precision: Precision
    ) -> list[Expected]:
        """For a sample's outputs, and any losses that follow them."""
        places = ((sample, tensor, precision) for tensor in range(len(values)))
        return [
            Expected(value, partial(self._allowance, *at), partial(self._previews, *at))
            for value, at in zip(values, places, strict=True)
        ]

    def _allowance(
        self, sample: int, tensor: int, precision: Precision, confirm: bool
    ) -> Array | None:
        with self._measuring():
            runs = self._noisy_runs(sample, precision)
            affordable = min(CONFIRMING_RUNS, MOST_ELEMENTS // self._elements)
            allowed = runs.allowance(tensor, max(RUNS, affordable * confirm))
        if allowed is None or not self._clean_run(sample)[0][tensor].tensor.dtype.is_floating:
            return allowed
        return np.asarray(np.maximum(allowed, precision.smallest))

    def _previews(self, sample: int, tensor: int, precision: Precision) -> Iterator[Array | None]:
        for count in precision.preview_runs:
            try:
                with self._measuring():
                    allowed = self._noisy_runs(sample, precision).allowance(tensor, count)
            except Unmeasurable:
                continue
            yield allowed

    def overflow(self, precision: Precision) -> str | None:
        """Says where the model first leaves the range of a precision, if it does."""
        if precision.largest == math.inf:
            return None
        watch = RangeWatch(precision)
        with contextlib.suppress(Unmeasurable), self._measuring():
            for sample in range(len(self._subject.feeds)):
                self._run(sample, watch, float("inf"))
        return watch.overflow

    def loops(self, outputs: int) -> int:
        """How many loops the outputs need: those that repeat and work on the model's inputs."""
        with contextlib.suppress(Unmeasurable), self._measuring():
            if self._traced().has_loops():
                values = self._clean_run(0)[0][:outputs]
                return len(frozenset().union(*(value.loops for value in values)))
        return 0

    @cached_property
    def _program(self) -> Program | Exception:
        subject = self._subject
        # Without losses, the trace that the routes share is the same graph.
        function = subject.shared.get(step_key(tracing.as_function, subject.model, subject.specs))
        shared = None if self.has_losses else subject.shared.get(step_key(tracing.trace, function))
        try:
            if hasattr(shared, "function_def"):
                return Program(shared)
            return Program(tracing.trace(tracing.with_losses(subject.model, subject.specs)))
        except Exception as error:
            return error

    def _traced(self) -> Program:
        if isinstance(self._program, Exception):
            raise self._program
        return self._program

    @contextlib.contextmanager
    def _measuring(self) -> Iterator[None]:
        if self._subject.case.graph_mode:
            raise Unmeasurable("noise needs eager execution")
        try:
            with on_cpu(self._subject.model):
                yield
        except Unmeasurable:
            raise
        except Exception as error:
            traceback.print_exc()
            raise Unmeasurable(summarize(error)) from None

    def _run(self, sample: int, hook: Hook | None, budget: float) -> list[Value]:
        subject = self._subject
        self.on_progress()
        try:
            return self._traced().run(subject.arrays(subject.feeds[sample]), hook, budget)
        finally:
            subject.reset()

    def _clean_run(self, sample: int) -> tuple[list[Value], int]:
        if sample not in self._clean:
            self._clean[sample] = self._run(sample, None, float("inf")), self._traced().steps
            self._elements = max(self._elements, self._traced().elements)
        return self._clean[sample]

    def _noisy_runs(self, sample: int, precision: Precision) -> NoisyRuns:
        if (sample, precision) not in self._noisy:
            run, noise = partial(self._run, sample), pkgutil.resolve_name(precision.noise)
            self._noisy[sample, precision] = NoisyRuns(run, noise, *self._clean_run(sample))
        return self._noisy[sample, precision]
