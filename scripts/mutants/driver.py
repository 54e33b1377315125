"""In the worker: follows a real route, and looks at or edits its artifact before it is loaded."""

from __future__ import annotations

import importlib
import json
import pkgutil
import traceback
from pathlib import Path
from typing import Any
from unittest import mock

from kconform.core.finding import Stage
from kconform.routes import ROUTES
from kconform.worker.job import Job
from scripts.mutants.artifacts.graph import Graph
from scripts.mutants.mutant import Mutant, Refusal, catalogue, refuse


def drive(job: Job) -> Any:
    """The options name the mutants, say whether to plant them, and where to note what was met."""
    name = job.options["mutant_route"]
    module, _, function = ROUTES[name].driver.partition(":")
    convert = pkgutil.resolve_name(module)
    load = convert.artifact

    def intercept(job: Job, converted: Any) -> Any:
        return load(job, _mutated(job, name, converted))

    # Every driver hands its conversion to `artifact`, after any cache and before any runtime.
    with mock.patch.object(convert, "artifact", intercept):
        return getattr(convert, function)(job)


def _mutated(job: Job, route: str, converted: Any) -> Any:
    known = catalogue(job.options["mutant_aside"])
    mutants = [known[name] for name in job.options["mutants"]]
    try:
        reader = importlib.import_module(f"{__package__}.artifacts.{route}")
        graph: Graph = reader.read(converted, job.folder)
    except Exception:
        for each in mutants:
            _note(job, each, traceback.format_exc())
        return converted
    for each in mutants:
        try:
            if edits := each.edits(graph.nodes):
                _note(job, each)
            if edits and job.options["mutant_planted"]:
                for edit in edits:
                    edit()
                return graph.save()
        except Refusal as refusal:
            job.attempt(Stage.CONVERT, refuse, str(refusal))
        except Exception:
            # A bug in a mutant must neither count as a catch nor end a long run.
            _note(job, each, traceback.format_exc())
    return converted


def _note(job: Job, mutant: Mutant, error: str | None = None) -> None:
    """Through a file, which outlasts a worker that the edited model crashes."""
    with Path(job.options["mutant_notes"]).open("a") as notes:
        notes.write(json.dumps([mutant.name, error]) + "\n")
