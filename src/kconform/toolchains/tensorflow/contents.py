"""What a SavedModel holds, read from its protocol buffer without running any of it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tensorflow.core.protobuf import saved_model_pb2

from kconform.worker.messages import reading

#: Ops that read or write files, or call Python.
_REACHING = re.compile(
    "File|Save|Restore|Checkpoint|Summary|Reader|Record|Dataset|ImmutableConst|Remap"
    "|PyFunc|Debug|Rpc"
)
#: These only read a vocabulary among the model's assets, or spell a file's name.
_HARMLESS = ("InitializeTableFromTextFile", "ShardedFilename")
#: Every SavedModel has these for its own checkpoint.
_CHECKPOINTING = ("SaveV2", "RestoreV2", "MergeV2Checkpoints")


def read(path: str) -> dict[str, Any]:
    """Return the first op that would reach outside the process, and any Keras 2 layers' configs."""
    with reading(path):
        saved = saved_model_pb2.SavedModel.FromString(Path(path, "saved_model.pb").read_bytes())
    ops = (op for graph in saved.meta_graphs for op in _reaching(graph))
    objects = (node for graph in saved.meta_graphs for node in graph.object_graph_def.nodes)
    configs = [node.user_object.metadata for node in objects if node.user_object.metadata]
    return {"op": next(ops, None), "configs": configs}


def _reaching(graph: Any) -> Iterator[str]:
    """Yield the type of each op that reads or writes files, or calls Python."""
    functions = graph.graph_def.library.function
    # TensorFlow 1 keeps its saver in the main graph.
    bodies = {"": graph.graph_def.node} | {each.signature.name: each.node_def for each in functions}
    for name, nodes in bodies.items():
        for node in nodes:
            saver = re.search(r"_traced_(save|restore)", name) or re.match(r"save\w*/", node.name)
            own = node.op.startswith(_HARMLESS) or (saver and node.op in _CHECKPOINTING)
            stream = node.attr["output_stream"].s if node.op == "PrintV2" else b""
            if (_REACHING.search(node.op) and not own) or stream.startswith(b"file:"):
                yield node.op
