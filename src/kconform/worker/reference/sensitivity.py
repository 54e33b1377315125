"""Measures how far rounding can move a model's results. One measurement serves every route."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import tensorflow as tf

from kconform.judge.allowance import Unmeasurable, allowance
from kconform.judge.evidence import Array
from kconform.worker import tracing
from kconform.worker.gpus import on_cpu
from kconform.worker.messages import summarize
from kconform.worker.model.subject import Subject
from kconform.worker.reference.eager import to_numpy
from kconform.worker.reference.half_noise import SMALLEST_NORMAL, HalfNoise, RangeWatch
from kconform.worker.reference.interpreter import Hook, Program, TooLong, Value
from kconform.worker.reference.noise import Noise

RUNS = 8
#: Most results are settled by this many of them.
PREVIEW_RUNS = (1, 3)
#: An alarm stands only if it survives this many.
CONFIRMING_RUNS = 48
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
        self._noisy: dict[tuple[int, int, bool], list[Array] | None] = {}

    def allowance(self, sample: int, tensor: int, half: bool, confirm: bool) -> Array | None:
        """For one of the outputs, or one of the losses that follow them."""
        with self._measuring():
            clean = to_numpy(self._clean_run(sample)[0][tensor].tensor)
            affordable = min(CONFIRMING_RUNS, MOST_ELEMENTS // self._elements)
            count = max(RUNS, affordable * confirm)
            runs = [self._noisy_run(sample, number, half) for number in range(count)]
        finished = [run[tensor] for run in runs if run is not None]
        if not finished:
            raise Unmeasurable("no run with noise came to an end")
        allowed = allowance(clean, finished)
        if half and allowed is not None and clean.dtype.kind == "f":
            # Half-precision devices flush their own subnormal numbers.
            return np.asarray(np.maximum(allowed, SMALLEST_NORMAL))
        return allowed

    def previews(self, sample: int, tensor: int) -> Iterator[Array | None]:
        for count in PREVIEW_RUNS:
            with self._measuring():
                clean = to_numpy(self._clean_run(sample)[0][tensor].tensor)
                runs = [self._noisy_run(sample, number, False) for number in range(count)]
            if finished := [run[tensor] for run in runs if run is not None]:
                yield allowance(clean, finished)

    def overflow(self) -> str | None:
        """Says where the model first leaves the range of fp16, if it does."""
        watch = RangeWatch()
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
        shared = None if self.has_losses else subject.shared.get((tracing.trace,))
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
        except Exception as error:
            traceback.print_exc()
            raise Unmeasurable(summarize(error)) from None

    def _run(self, sample: int, hook: Hook | None, budget: float) -> list[Value]:
        subject = self._subject
        try:
            return self._traced().run(subject.arrays(subject.feeds[sample]), hook, budget)
        finally:
            subject.reset()

    def _clean_run(self, sample: int) -> tuple[list[Value], int]:
        if sample not in self._clean:
            self._clean[sample] = self._run(sample, None, float("inf")), self._traced().steps
            self._elements = max(self._elements, self._traced().elements)
        return self._clean[sample]

    def _noisy_run(self, sample: int, number: int, half: bool) -> list[Array] | None:
        if (sample, number, half) not in self._noisy:
            self.on_progress()
            # Noise can keep a loop from converging, or push an index out of range.
            budget = 10 * self._clean_run(sample)[1] + 1000
            try:
                values = self._run(sample, (HalfNoise if half else Noise)(number), budget)
                self._noisy[sample, number, half] = [to_numpy(value.tensor) for value in values]
            except (TooLong, tf.errors.InvalidArgumentError):
                self._noisy[sample, number, half] = None
        return self._noisy[sample, number, half]
