"""Makes an export's file again with other options, to measure it and not to keep it."""

from __future__ import annotations

import gc
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from kconform.core.options import IN_FLOATS, INTEGER_ONLY, QUANTIZE
from kconform.core.route import Check
from kconform.judge.binding import in_port_order
from kconform.judge.evidence import Array, NotJudged
from kconform.worker.cache import prepare, reference_of
from kconform.worker.export import delivery, numbered
from kconform.worker.job import Artifact, Job, NotApplicable
from kconform.worker.server import imported, progress
from kconform.worker.steps import Breakdown

#: What may keep a file from being made or run.
FAILURES = (Breakdown, NotApplicable, NotJudged)


@dataclass(frozen=True)
class Remade:
    job: Job
    artifact: Artifact
    #: In bytes.
    size: int


class Remaker:
    def __init__(self, check: Check) -> None:
        original, route = prepare(reference_of(check.case)), check.route
        self.subject = prepare(check.case).subject
        self.wanted, self.reference = delivery.demands(original, route)
        self._drive = delivery.anywhere(partial(imported(route.driver), route.target))
        self._check = check

    @contextmanager
    def made(self, options: Mapping[str, Any]) -> Iterator[Remade]:
        # A worker seldom collects, and an earlier trial's session is garbage of a model's size.
        gc.collect()
        with tempfile.TemporaryDirectory() as folder:
            job = Job(
                Path(folder), _alive, self._check.device, subject=self.subject, options=options
            )
            artifact = self._drive(job := replace(job, wanted=self.wanted))
            assert isinstance(artifact, Artifact)
            files = (each for each in numbered.folder_of(job).rglob("*") if each.is_file())
            yield Remade(job, artifact, sum(each.stat().st_size for each in files))

    def arrays(self, artifact: Artifact, number: int) -> list[Array]:
        """Return what the artifact takes for this batch."""
        feed = self.reference.samples[number].feed
        return [feed[slot.label] for slot in in_port_order(self.reference.inputs, artifact.inputs)]


def _alive(event: str, **content: Any) -> None:
    progress()


def beside_floats(check: dict[str, Any]) -> list[list[Any]] | None:
    """Return the size and the latency of a quantized file, and those of the float file."""
    asked = Check.from_json(check)
    remaker, options = Remaker(asked), dict(asked.route.options)
    in_floats = {k: v for k, v in options.items() if k not in (QUANTIZE, INTEGER_ONLY, IN_FLOATS)}

    def measured(options: Mapping[str, Any]) -> list[Any]:
        with remaker.made(options) as made:
            assert made.artifact.run is not None
            made.artifact.run(remaker.arrays(made.artifact, 0))
            return [made.size, delivery.latency_of(made.job)]

    try:
        return [measured(options), measured(in_floats)]
    except FAILURES:
        return None
