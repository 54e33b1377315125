"""Routes for `measure_judge`: a plain one, with every fp32 output too large by 0.1%."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kconform.judge.evidence import Answer, Array
from kconform.worker.job import Artifact, Job, NotApplicable
from kconform.worker.server import imported


def planted(driver: str, job: Job) -> Artifact:
    artifact: Artifact = imported(driver)(job)
    right = artifact.run
    assert right is not None

    def run(arrays: Sequence[Array]) -> Answer:
        return Answer([replace(port, value=_scaled(port.value)) for port in right(arrays).outputs])

    values = (port.value for port in right(job.subject.arrays(job.subject.feeds[0])).outputs)
    if all(
        np.array_equal(value, _scaled(value), equal_nan=True) for value in map(np.array, values)
    ):
        raise NotApplicable("no fp32 output has a finite element other than zero")
    return replace(artifact, run=run)


def _scaled(value: Array | None) -> Array:
    array = np.asarray(value)
    return np.asarray(array * np.float32(1.001)) if array.dtype == np.float32 else array
