"""Runs an artifact on one of TensorFlow's own devices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import tensorflow as tf
from tensorflow.python.eager import context

from kconform.judge.evidence import Answer, Array
from kconform.worker.job import Artifact, Job, Placement

GPU = "GPU:0"
#: Nodes that only hold or hand on a value.
_IDLE = frozenset({"Const", "Identity", "NoOp", "ReadVariableOp", "Placeholder"})


def placed(job: Job, artifact: Artifact, compiled: bool = False) -> Artifact:
    """Run an artifact on the job's device, and see where TensorFlow put its nodes."""
    run: Callable[[Sequence[Array]], Answer] | None = artifact.run
    if job.device == "cpu" or run is None:
        return artifact
    places: dict[str, bool] = {}
    target = GPU

    def watched(arrays: Sequence[Array]) -> Answer:
        with context.collect_graphs() as graphs, tf.device(target):
            answer = run(arrays)
        for node in (node for graph in graphs for node in graph.node):
            if node.op not in _IDLE and not node.op.startswith("_"):
                places[node.name] = node.device.endswith(target)
        return answer

    def placement() -> Placement:
        if compiled:
            # XLA compiles the whole function for the device in scope, or raises.
            return Placement(True)
        taken = sum(places.values())
        return Placement.counted(job.device, taken, len(places) - taken)

    return replace(artifact, run=watched, placement=placement)


def absence(device: str) -> str | None:
    if tf.config.list_physical_devices("GPU"):
        return None
    built = tf.test.is_built_with_gpu_support()
    return "TensorFlow finds no GPU" if built else "this build of TensorFlow has no GPU support"
