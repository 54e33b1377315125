"""LiteRT: the interpreter with or without a delegate, and compiled models for accelerators."""

from __future__ import annotations

import contextlib
import importlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType, load_delegate

from kconform.core.finding import Stage
from kconform.judge.binding import signature_order
from kconform.judge.evidence import Answer, Array, Listing, Port
from kconform.judge.quantized.twin import from_levels
from kconform.toolchains.litert import DELEGATE_VARIABLE
from kconform.toolchains.litert.flatbuffer import count_loops, halves_in, main_outputs
from kconform.toolchains.litert.twin import with_twin
from kconform.worker.against import adapted
from kconform.worker.job import Artifact, DeviceJob, Job, Placement
from kconform.worker.messages import reading
from kconform.worker.steps import gives

#: The devices of compiled_model.py. Only they import it, since older releases lack what it needs.
_ACCELERATORS = ("gpu", "npu")


@gives("interpreter")
def load(flatbuffer: bytes) -> Any:
    return Interpreter(model_content=flatbuffer)


@gives("interpreter")
def load_plain(flatbuffer: bytes) -> Any:
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return Interpreter(model_content=flatbuffer, experimental_op_resolver_type=plain)


@gives("interpreter")
def load_reference(flatbuffer: bytes) -> Any:
    kernels = OpResolverType.BUILTIN_REF
    return Interpreter(model_content=flatbuffer, experimental_op_resolver_type=kernels)


@gives("interpreter")
def load_delegated(flatbuffer: bytes, library: str) -> Any:
    return Interpreter(
        model_content=flatbuffer,
        experimental_delegates=[load_delegate(library)],
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )


@gives("runner")
def signature(interpreter: Any, key: str) -> Any:
    return interpreter.get_signature_runner(key)


@gives("outputs")
def call(runner: Any, feed: Mapping[str, Array]) -> Any:
    return runner(**feed)


@gives("outputs")
def invoke(interpreter: Any, feed: Mapping[str, Array]) -> Any:
    for port in interpreter.get_input_details():
        interpreter.resize_tensor_input(port["index"], feed[port["name"]].shape)
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], feed[port["name"]])
    interpreter.invoke()
    return {p["name"]: interpreter.get_tensor(p["index"]) for p in interpreter.get_output_details()}


@gives("listed")
def by_position(interpreter: Any, outputs: Mapping[str, Array]) -> Any:
    runner = interpreter.get_signature_runner(min(interpreter.get_signature_list()))
    names = {port["index"]: name for name, port in runner.get_output_details().items()}
    return [outputs[names[port["index"]]] for port in interpreter.get_output_details()]


@gives("names")
def signature_names(runner: Any) -> Any:
    return {"inputs": [*runner.get_input_details()], "outputs": [*runner.get_output_details()]}


@gives("names")
def tensor_names(interpreter: Any) -> Any:
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
    return {"inputs": [p["name"] for p in inputs], "outputs": [p["name"] for p in outputs]}


@gives("loops")
def loops(flatbuffer: bytes) -> int:
    return count_loops(flatbuffer)


def artifact(job: DeviceJob, flatbuffer: bytes) -> Artifact:
    def save(folder: Path) -> Path:
        path = folder / "model.tflite"
        path.write_bytes(flatbuffer)
        return path

    return replace(_loaded(job, flatbuffer), save=save)


def opened(job: DeviceJob, path: str) -> Artifact:
    return artifact(job, Path(path).read_bytes())


def _loaded(job: DeviceJob, flatbuffer: bytes) -> Artifact:
    if job.device in _ACCELERATORS:
        from kconform.toolchains.litert import compiled_model

        return compiled_model.artifact(job, flatbuffer, job.view(loops, flatbuffer))
    if job.device == "micro":
        from kconform.toolchains.litert import micro

        return micro.artifact(job, flatbuffer, job.view(loops, flatbuffer))
    if job.device == "delegate":
        interpreter = job.step(Stage.LOAD, load_delegated, flatbuffer, _library())
    else:
        loader = {"xnnpack": load, "cpu": load_plain, "reference": load_reference}[job.device]
        interpreter = job.step(Stage.LOAD, loader, flatbuffer)
    step: Callable[..., Any]
    listing = None
    if keys := list(interpreter.get_signature_list()):
        key = "serving_default" if "serving_default" in keys else keys[0]
        runner = job.step(Stage.LOAD, signature, interpreter, key)
        step = call
        inputs = dict(sorted(runner.get_input_details().items()))
        outputs = signature_order(job.view(signature_names, runner)["outputs"])
        numbers = main_outputs(flatbuffer)
        if set(numbers) == set(outputs):
            listed = [port["index"] for port in interpreter.get_output_details()]
            listing = Listing("get_output_details()", listed, [numbers[name] for name in outputs])
    else:
        runner = interpreter
        step = invoke
        inputs = {port["name"]: port for port in interpreter.get_input_details()}
        outputs = job.view(tensor_names, interpreter)["outputs"]

    def run(arrays: Sequence[Array]) -> Answer:
        values = job.step(Stage.RUN, step, runner, dict(zip(inputs, arrays, strict=True)))
        if listing:
            job.record(by_position, interpreter, values, optional=True)
        return Answer([Port((name,), values[name], key=name) for name in outputs])

    delegated = job.device in ("xnnpack", "delegate")
    ends = runner.get_output_details() if keys and delegated else {}
    return Artifact(
        [_input(name, details) for name, details in inputs.items()],
        [Port((name,), key=name) for name in outputs],
        run,
        loops=job.view(loops, flatbuffer),
        listing=listing,
        halves=halves_in(flatbuffer),
        placement=(lambda: _placement(job.device, interpreter, ends)) if delegated else None,
        tensors=lambda arrays: job.attempt(
            Stage.RUN, _tensors, flatbuffer, list(inputs.values()), arrays
        ),
    )


def _tensors(flatbuffer: bytes, ports: Sequence[Any], arrays: Sequence[Array]) -> dict[str, Array]:
    """Run the model once, and return every tensor that an op makes, by name and dequantized."""
    interpreter = Interpreter(model_content=flatbuffer, experimental_preserve_all_tensors=True)
    for port, array in zip(ports, arrays, strict=True):
        interpreter.resize_tensor_input(port["index"], array.shape)
    interpreter.allocate_tensors()
    for port, array in zip(ports, arrays, strict=True):
        interpreter.set_tensor(port["index"], array)
    interpreter.invoke()
    made = {int(t) for node in interpreter._get_ops_details() for t in node["outputs"]}
    found = {}
    for tensor in (each for each in interpreter.get_tensor_details() if each["index"] in made):
        # A resource has no values.
        with contextlib.suppress(ValueError):
            value = interpreter.get_tensor(tensor["index"])
            scale, zero_point = tensor["quantization"]
            found[tensor["name"]] = from_levels(value, scale, zero_point) if scale else value
    return found


def from_file(path: str, job: Job) -> Artifact:
    flatbuffer = Path(path).read_bytes()
    try:
        load(flatbuffer)
    except (ValueError, RuntimeError) as error:
        # An op that this runtime lacks is a finding, which loading it again will show.
        if "op" not in str(error).lower().split():
            with reading(path):
                raise
    return adapted(job.subject.inputs, with_twin(artifact(job, flatbuffer), flatbuffer))


def _input(name: str, details: Mapping[str, Any]) -> Port:
    shape = [None if n < 0 else int(n) for n in details["shape_signature"]]
    return Port((name,), shape=shape, dtype=np.dtype(details["dtype"]).name)


def _placement(device: str, interpreter: Any, outputs: Mapping[str, Any]) -> Placement:
    """Work out how many nodes a delegate took, and which outputs depend on them.

    The interpreter lists the original nodes, and one DELEGATE node for each group that was taken
    over. A group is found by walking back from that node's outputs to its inputs.
    """
    nodes = interpreter._get_ops_details()
    delegates = [node for node in nodes if node["op_name"] == "DELEGATE"]
    maker = {int(t): n for n in nodes if n["op_name"] != "DELEGATE" for t in n["outputs"]}
    taken: set[int] = set()
    for delegate in delegates:
        waiting = list(map(int, delegate["outputs"]))
        while waiting:
            tensor = waiting.pop()
            node = maker.get(tensor)
            if node and tensor not in delegate["inputs"] and node["index"] not in taken:
                taken.add(node["index"])
                waiting += map(int, node["inputs"])
    left = len(nodes) - len(delegates) - len(taken)
    if not taken and any(node["op_name"] in ("WHILE", "IF") for node in nodes):
        return Placement(False, f"{device} took no node outside loops, and bodies cannot be seen")
    touched: set[int] = set()
    for node in (node for node in nodes if node["op_name"] != "DELEGATE"):
        if node["index"] in taken or touched.intersection(map(int, node["inputs"])):
            touched.update(map(int, node["outputs"]))
    keys = [name for name, port in outputs.items() if port["index"] in touched]
    return replace(Placement.counted(device, len(taken), left), outputs=keys)


def _library() -> str:
    return os.environ.get(DELEGATE_VARIABLE, "")


def absence(device: str) -> str | None:
    if device in _ACCELERATORS:
        try:
            from kconform.toolchains.litert import compiled_model
        except ImportError as error:
            return f"this LiteRT is too old: {error}"
        return compiled_model.absence(device)
    if device == "micro":
        try:
            importlib.import_module("kconform.toolchains.litert.micro")
        except ImportError as error:
            return f"tflite-micro does not import: {error}"
    if device == "delegate":
        try:
            load_delegate(_library())
        except (OSError, ValueError, AttributeError) as error:
            return f"cannot load {_library()} as a delegate: {error}"
    return None
