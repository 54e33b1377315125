"""The routes that end in Keras on another back end. A worker on that one runs the model."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import keras

from kconform.backends.shared.keras_file import CALLING, load
from kconform.core.case import Case
from kconform.core.finding import Stage
from kconform.core.reason import Why
from kconform.judge.evidence import Answer, Array, NotJudged, Port
from kconform.toolchains.keras.convert import artifact, save
from kconform.worker.backend import BACKENDS, inference
from kconform.worker.cache import prepare
from kconform.worker.job import Artifact, Job, NotApplicable
from kconform.worker.messages import summarize
from kconform.worker.model import interface, weights
from kconform.worker.model.subject import Subject
from kconform.worker.other_backend import NoAnswer, called_on
from kconform.worker.steps import Breakdown, gives

ON_THE_OTHER_BACKEND = """
import pickle, runpy, sys, keras
script, path, calls, exchange = sys.argv[1:]
classes = {name: each for name, each in runpy.run_path(script).items() if callable(each)}
loaded = keras.saving.load_model(path, classes, compile=False, safe_mode=False)
with open(calls, "rb") as file:
    while file.peek():  # The model may have state, so it gets the earlier calls again.
        tree = loaded(pickle.load(file), training=False)
arrays = lambda nest: [keras.ops.convert_to_numpy(each) for each in keras.tree.flatten(nest)]
pickle.dump((arrays(tree), arrays(loaded.losses)), open(exchange, "wb"))
"""


@gives("results")
def load_and_call(
    path: str, backend: str, specs: Any, feed: Mapping[str, Array], folder: Path
) -> Any:
    """Stands in, in a reproduction, for the worker on the other back end."""
    # Keras takes its back end on import, so another process loads the file.
    calls, exchange = Path(folder, "calls.pickle"), Path(folder, "results.pickle")
    with calls.open("ab") as file:
        pickle.dump(keras.tree.pack_sequence_as(specs, [*feed.values()]), file)
    program = textwrap.dedent(ON_THE_OTHER_BACKEND)
    command = [sys.executable, "-c", program, __file__, path, str(calls), str(exchange)]
    subprocess.run(command, env={**os.environ, "KERAS_BACKEND": backend}, check=True)
    return pickle.loads(exchange.read_bytes())


@gives("outputs")
def outputs_in(results: Any) -> Any:
    return results[0]


@gives("losses")
def losses_in(results: Any) -> Any:
    return results[1]


def saved(backend: str, job: Job) -> Artifact:
    """The `keras_to_*` routes: a `.keras` file is loaded on the other back end."""
    if job.subject.case.keras != 3:
        raise NotApplicable("Keras 2 has no other back end")
    path = job.step(Stage.EXPORT, save, job.subject.model, job.folder, ".keras")
    job.record(load_and_call, path, backend, None, None, job.folder)
    for step in (outputs_in, losses_in):
        job.record(step, None, optional=True)
    return _on(backend, job, "_loaded_and_called", path)


def rebuilt(backend: str, job: Job) -> Artifact:
    """The model's own source is run on the other back end, and gets the weights of this one."""
    return _on(backend, job, "_traced_and_called", str(job.folder))


def _on(backend: str, job: Job, task: str, *arguments: Any) -> Artifact:
    subject, title = job.subject, BACKENDS[backend].title
    case = weights.carried(subject).on(backend)

    def run(arrays: Sequence[Array]) -> Answer:
        job.emit("stage", stage=Stage.RUN.value)
        try:
            answer = called_on(backend, f"{__name__}:{task}", case, arrays, *arguments)
        except NoAnswer as why:
            if why.lost:
                raise NotJudged(f"on {title}, {why}", Why.WORKER_LOST) from None
            answer = str(why)
        if isinstance(answer, str):
            raise NotApplicable(f"Keras itself does not take the model on {title}: {answer}")
        if isinstance(answer, Breakdown):
            raise answer
        assert isinstance(answer, Answer)
        return answer

    return Artifact([Port((slot.label,)) for slot in subject.inputs], None, run, has_names=False)


def _loaded_and_called(case: Case, arrays: Sequence[Array], path: str) -> Answer | Breakdown | str:
    """Return the answer, or how it broke down, or why the model does not run here even unsaved."""
    subject = prepare(case).subject
    try:
        # The unsaved model is called in this scope too.
        with inference():
            return _loaded(subject, path)(arrays)
    except Breakdown as breakdown:
        unsaved = _called(subject, arrays)
        return unsaved if isinstance(unsaved, str) else breakdown


@lru_cache(maxsize=1)
def _loaded(subject: Subject, path: str) -> Callable[[Sequence[Array]], Answer]:
    """It is kept from one call to the next, since it may have state."""
    job = Job(Path(path).parent, lambda event, **content: None, subject=subject)
    run = artifact(job, job.attempt(Stage.LOAD, load, path, subject.custom_objects), CALLING).run
    assert run is not None
    return run


def _traced_and_called(case: Case, arrays: Sequence[Array], stream: str) -> Answer | str:
    subject = _kept(case, stream)
    try:
        subject.routes_trace()
    except Breakdown as breakdown:
        return breakdown.finding.detail
    answer = _called(subject, arrays)
    return answer if isinstance(answer, str) else replace(answer, losses=None)


@lru_cache(maxsize=1)
def _kept(case: Case, stream: str) -> Subject:
    """Asking the cache again would reset the model's state, which only a new stream may do."""
    return prepare(case).subject


def _called(subject: Subject, arrays: Sequence[Array]) -> Answer | str:
    feed = {slot.label: array for slot, array in zip(subject.inputs, arrays, strict=True)}
    try:
        outputs, losses = subject.eager.call(feed)
    except Exception as error:
        return summarize(error)
    values = enumerate(interface.flatten(outputs))
    return Answer([Port((f"output_{n}",), value, key=n) for n, value in values], losses)
