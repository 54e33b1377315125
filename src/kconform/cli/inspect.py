"""`kconform inspect`: what is inside a model file."""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from kconform.core.backend import Framework
from kconform.core.case import Case
from kconform.core.errors import InputError, WorkerLost
from kconform.core.model_graph import INPUT, ModelGraph
from kconform.core.route import Conditions
from kconform.own_model.files.artifacts import as_its_runtime_expects
from kconform.own_model.files.contents import contents, refuse_code, saved_model_contents
from kconform.own_model.files.formats import ARTIFACTS, HDF5, KERAS, TEXT, identify
from kconform.own_model.files.models import model_case, split_function
from kconform.own_model.files.presets import is_preset, preset_case
from kconform.own_model.inspection.folding import folded
from kconform.own_model.inspection.rows import Row, link
from kconform.own_model.inspection.table import check_columns, table, totals
from kconform.processes.pool import Pool
from kconform.processes.probe import probe
from kconform.processes.supervisor import scratch_folder
from kconform.toolchains.tensorflow import SAVED_MODEL

FORMAT = 1
#: The most nodes that are named for each op that is not allowed.
_MOST_NAMED = 3


def run(options: argparse.Namespace) -> int:
    check_columns(options.columns)
    graph = _read(options)
    primitives = link(graph)
    nodes = link(folded(graph)) if options.layers else primitives
    allowed = None if options.allow is None else {op for ops in options.allow for op in ops}
    others = _others(primitives, allowed)
    if options.json:
        document = {
            "format": FORMAT,
            "nodes": [node.to_json() for node in nodes],
            "ops": dict(Counter(node.op for node in nodes if node.op != INPUT).most_common()),
            "params": sum(node.params for node in nodes),
        }
        if allowed is not None:
            document["not_allowed"] = others
        print(json.dumps(document))
    else:
        print(table(nodes, options.columns), totals(nodes), sep="\n\n")
    stream = sys.stderr if options.json else sys.stdout
    for op, names in others.items():
        shown = ", ".join(map(repr, names[:_MOST_NAMED]))
        if len(names) > _MOST_NAMED:
            shown += ", ..."
        print(f"not allowed: {op!r}, in {len(names)} of the nodes: {shown}", file=stream)
    return int(bool(others))


def _others(nodes: Sequence[Row], allowed: set[str] | None) -> dict[str, list[str]]:
    """Return the names of the nodes for each op that `--allow` does not list."""
    others: dict[str, list[str]] = {}
    for node in nodes:
        if allowed is not None and node.op not in allowed and node.op != INPUT:
            others.setdefault(node.op, []).append(node.name)
    return dict(sorted(others.items()))


def _read(options: argparse.Namespace) -> ModelGraph:
    if is_preset(options.artifact):
        with contextlib.closing(Pool(probe(options.python), Conditions())) as pool:
            return _layers(preset_case(options.artifact, pool)[0], pool, options.artifact)
    file = identify(split_function(options.artifact)[0])
    if not file.format.graph_reader and file.format not in (KERAS, HDF5, TEXT):
        names = ", ".join(each.name for each in ARTIFACTS if each.graph_reader)
        raise InputError(f"{file.path} is {file.format.description}; inspect takes Keras, {names}")
    stack = probe(options.python)
    with (
        scratch_folder() as staging,
        contextlib.closing(Pool(stack, Conditions())) as pool,
    ):
        # A SavedModel that Keras 2's `model.save` wrote is shown by its layers.
        has_layers = file.format is SAVED_MODEL and contents(file, pool) is not None
        if (reader := file.format.graph_reader) and not has_layers:
            if file.format is SAVED_MODEL and not options.allow_code:
                refuse_code(file.path, saved_model_contents(file.path, pool)[0])
            arguments = {"path": str(as_its_runtime_expects(file, staging))}
            return _answer(reader, arguments, Framework(), pool, str(file.path))
        case = model_case(options.artifact, options.custom, options.allow_code, pool, staging)
        return _layers(case, pool, str(file.path))


def _layers(case: Case, pool: Pool, name: str) -> ModelGraph:
    reader = "kconform.toolchains.keras.graph:read"
    return _answer(reader, {"case": case.to_json()}, case.framework, pool, name)


def _answer(reader: str, arguments: Any, framework: Framework, pool: Pool, name: str) -> ModelGraph:
    try:
        return msgspec.convert(pool.ask(reader, arguments, framework), ModelGraph)
    except WorkerLost as how:
        raise InputError(f"cannot read {name}: its reader {how}") from None
