"""LiteRT for Microcontrollers: the tflite-micro interpreter, which has kernels of its own."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from tflite_micro import runtime

from kconform.core.finding import Stage
from kconform.core.reason import Why
from kconform.judge.binding import signature_order
from kconform.judge.evidence import Answer, Array, Port
from kconform.toolchains.litert import flatbuffer as flat
from kconform.worker.job import Artifact, DeviceJob, NotApplicable
from kconform.worker.messages import printed
from kconform.worker.steps import Breakdown, gives

#: The size of the interpreter's arena in bytes. Only the pages that a model uses take up memory.
_ARENA = 2**30
#: The log lines by which tflite-micro says that it lacks an op, a type or a form of an op. Some
#: kernels check their types only when they are invoked.
_LACKS = re.compile(
    r"Didn't find op|Failed to resize buffer|failed to prepare|\b[Tt]ypes?\b|[Ss]upport"
    r"|^Node \w+ \(number \d+\) failed to invoke"
)
_TYPES = flat.names_in(schema.TensorType)


@gives("interpreter")
def load(flatbuffer: bytes, arena_size: int) -> Any:
    return runtime.Interpreter.from_bytes(flatbuffer, arena_size=arena_size)


@gives("outputs")
def call(
    interpreter: Any, feed: Mapping[str, Array], inputs: dict[str, int], outputs: dict[str, int]
) -> Any:
    for name, position in inputs.items():
        interpreter.set_input(feed[name], position)
    interpreter.invoke()
    return {name: interpreter.get_output(position).copy() for name, position in outputs.items()}


def artifact(job: DeviceJob, flatbuffer: bytes, loops: int) -> Artifact:
    """Load a flatbuffer in tflite-micro.

    It knows no signatures, so each name is looked up in the file and passed as a position.
    """
    model = schema.ModelT.InitFromPackedBuf(flatbuffer, 0)
    graph = model.subgraphs[0]
    inputs, outputs = _positions(model)
    if _computes_sizes(model):
        # tflite-micro would not refuse such a file, but give wrong values or hang.
        why = "it plans its memory ahead, and the file computes the size of a tensor"
        raise NotApplicable(f"tflite-micro cannot run it: {why}", Why.UNSUPPORTED)
    interpreter = _step(job, Stage.LOAD, load, flatbuffer, _ARENA)

    def port(name: str) -> Port:
        tensor = graph.tensors[graph.inputs[inputs[name]]]
        return Port((name,), shape=flat.numbers(tensor.shape), dtype=_TYPES[tensor.type].lower())

    def run(arrays: Sequence[Array]) -> Answer:
        feed = dict(zip(sorted(inputs), map(np.asarray, arrays), strict=True))
        values = _step(job, Stage.RUN, call, interpreter, feed, inputs, outputs)
        return Answer([Port((name,), values[name], key=name) for name in signature_order(outputs)])

    return Artifact(
        list(map(port, sorted(inputs))),
        [Port((name,), key=name) for name in signature_order(outputs)],
        run,
        loops,
        halves=flat.halves_in(flatbuffer),
    )


def needs(flatbuffer: bytes) -> list[str]:
    """Return what a program must provide to run the file, in words."""
    model = schema.ModelT.InitFromPackedBuf(flatbuffer, 0)
    ops = {flat.kind_of(model, op) for graph in model.subgraphs for op in graph.operators or ()}
    interpreter = load(flatbuffer, _ARENA)
    log = printed()
    interpreter.print_allocations()
    [arena] = re.findall(r"Arena allocation total (\d+) bytes", log())
    return [
        f"micro arena: {int(arena):,} bytes, with 64-bit pointers and the reference kernels",
        f"micro ops to register: {', '.join(sorted(ops))}",
    ]


def _computes_sizes(model: Any) -> bool:
    """Return whether some tensor has a dynamic size although the inputs have none.

    tflite-micro takes such a size for 1.
    """

    def is_dynamic(tensor: Any) -> bool:
        return -1 in flat.numbers(tensor.shapeSignature)

    main = model.subgraphs[0]
    if any(is_dynamic(main.tensors[place]) for place in flat.numbers(main.inputs)):
        return False
    return any(is_dynamic(tensor) for graph in model.subgraphs for tensor in graph.tensors or ())


def _positions(model: Any) -> tuple[dict[str, int], dict[str, int]]:
    """Return the position of each input and of each output, by its name."""
    graph = model.subgraphs[0]
    signature = next((s for s in model.signatureDefs or () if s.subgraphIndex == 0), None)

    def of(side: str) -> dict[str, int]:
        tensors = flat.numbers(getattr(graph, side))
        if signature is None:
            return {graph.tensors[t].name.decode(): n for n, t in enumerate(tensors)}
        ports = getattr(signature, side) or ()
        return {port.name.decode(): tensors.index(port.tensorIndex) for port in ports}

    return of("inputs"), of("outputs")


def _step(job: DeviceJob, stage: Stage, function: Callable[..., Any], *args: Any) -> Any:
    """Run a step. If it fails, add the cause from the log, since the exceptions say nothing.

    If tflite-micro merely lacks an op or a type, this raises NotApplicable.
    """
    log = printed()
    try:
        return job.step(stage, function, *args)
    except Breakdown as breakdown:
        finding = breakdown.finding
        lines = [line.strip() for line in log().strip().splitlines()]
        cause = "; ".join(lines[:2])[:300]
        if _LACKS.search("; ".join(lines)):
            raise NotApplicable(f"tflite-micro refuses it: {cause}", Why.UNSUPPORTED) from None
        breakdown.finding = replace(finding, detail=f"{finding.detail}; {cause}")
        raise
