"""TensorFlow's own devices. Importing this hides the GPUs unless the worker is meant for them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

from kconform.devices import GPU_VARIABLE
from kconform.judge.evidence import Answer, Array
from kconform.worker.job import Artifact, Job, Placement

GPU = "GPU:0"
#: Nodes that only hold or hand on a value.
_IDLE = frozenset({"Const", "Identity", "NoOp", "ReadVariableOp", "Placeholder"})

tf.config.experimental.enable_tensor_float_32_execution(False)
if os.environ.get(GPU_VARIABLE) == "1":
    for _gpu in tf.config.list_physical_devices("GPU"):
        # Other workers and other runtimes share the card.
        tf.config.experimental.set_memory_growth(_gpu, True)
else:
    tf.config.set_visible_devices([], "GPU")


@contextlib.contextmanager
def on_cpu(model: Any) -> Iterator[None]:
    """For the reference. With a GPU in sight, Keras would give RNNs to cuDNN whatever the scope."""
    if not tf.config.get_visible_devices("GPU"):
        yield
        return
    rnns = {id(x): (x, x.use_cudnn) for x in model._flatten_layers() if hasattr(x, "use_cudnn")}
    try:
        for layer, _ in rnns.values():
            layer.use_cudnn = False
        with tf.device("CPU:0"):
            yield
    finally:
        for layer, setting in rnns.values():
            layer.use_cudnn = setting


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
    if device == "cpu" or tf.config.list_physical_devices("GPU"):
        return None
    built = tf.test.is_built_with_gpu_support()
    return "TensorFlow finds no GPU" if built else "this build of TensorFlow has no GPU support"
