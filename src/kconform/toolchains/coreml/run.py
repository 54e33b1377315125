"""Runs a saved `.mlpackage`: on kconform's evaluator anywhere, and on Apple's runtime on macOS."""

from __future__ import annotations

import shutil
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
from coremltools.converters.mil.frontend.milproto.load import load as load_program
from coremltools.converters.mil.mil import Builder, Function
from coremltools.converters.mil.mil.types import nptype_from_builtin

from kconform.core.finding import Stage
from kconform.core.precision import FP16, FP32
from kconform.judge.binding import signature_order
from kconform.judge.evidence import Answer, Array, Bounds, NotJudged, Port
from kconform.toolchains.coreml.app_interface import bare, has_app_interface
from kconform.toolchains.coreml.graph import coreml_functions
from kconform.toolchains.coreml.mil.evaluator import evaluate
from kconform.toolchains.coreml.mil.program import Block, read_program
from kconform.toolchains.coreml.mil.semantics import OPS, InvalidProgram
from kconform.toolchains.coreml.twin import is_quantized, twin_of
from kconform.worker.against import adapted
from kconform.worker.job import Artifact, DeviceJob, Job, Placement
from kconform.worker.steps import Breakdown, gives

#: Each device's compute unit, and the class that a compute plan gives to that hardware.
_UNITS = {
    "cpu": ("CPU_ONLY", None),
    "gpu": ("CPU_AND_GPU", "MLGPUComputeDevice"),
    "npu": ("CPU_AND_NE", "MLNeuralEngineComputeDevice"),
    "all_units": ("ALL", None),
}
#: coremltools infers no values for these ops, so a reproduction carries the evaluator's code.
#: Each must be a top-level function there, since it is copied by its name.
_NOT_INFERRED = frozenset(
    {"conv", "conv_transpose", "avg_pool", "max_pool", "batch_norm", "instance_norm", "crop"}
    | {"resize_bilinear", "upsample_bilinear", "resize_nearest_neighbor", "one_hot", "gather_nd"}
    | {"upsample_nearest_neighbor", "depth_to_space", "space_to_depth", "silu"}
    | {"constexpr_affine_dequantize"}
)
_DTYPES = {"FLOAT16": "float16", "FLOAT32": "float32", "DOUBLE": "float64", "INT32": "int32"}


@gives("saved")
def read(package: str) -> Any:
    return ct.models.MLModel(package, skip_model_load=True)


@gives("saved")
def load(package: str, unit: str) -> Any:
    # MLModel only warns when Core ML cannot load a package.
    warnings.filterwarnings("error", "You will not be able to run predict")
    return ct.models.MLModel(package, compute_units=ct.ComputeUnit[unit])


@gives("outputs")
def predict(saved: Any, feed: Mapping[str, Array]) -> Any:
    # It refuses int64, uint8 and bool arrays.
    kinds = {port.name: port.type.multiArrayType for port in saved.get_spec().description.input}
    whole = {name for name, kind in kinds.items() if kind.dataType == kind.INT32}
    return saved.predict(
        {n: v.astype("int32" if n in whole else "float32") for n, v in feed.items()}
    )


@gives("outputs")
def infer(saved: Any, feed: Mapping[str, Array], by_the_docs: Mapping[str, Any]) -> Any:
    """Stands in for the evaluator in a reproduction, which must not need kconform."""
    # coremltools' own value inference, op by op. On macOS, MLModel.predict does this.
    spec = saved.get_spec()
    main = load_program(spec, spec.specificationVersion, saved.weights_dir).functions["main"]
    known = {n: feed[n].astype(nptype_from_builtin(v.dtype)) for n, v in main.inputs.items()}

    def value(v: Any) -> Any:
        return [*map(value, v)] if isinstance(v, (tuple, list)) else known.get(v.name, v.val)

    with Function({}):
        for op in (op for op in main.operations if op.op_type != "const"):
            args = {name: value(v) for name, v in op.inputs.items()}
            if op.op_type in by_the_docs:
                known[op.outputs[0].name] = by_the_docs[op.op_type](**args).astype("float32")
                continue
            made = getattr(Builder, op.op_type)(**args)
            made = made if isinstance(made, (tuple, list)) else [made]
            known |= {old.name: new.val for old, new in zip(op.outputs, made, strict=True)}
            if any(new.val is None for new in made):
                break
    return {var.name: value(var) for var in main.outputs}


@gives("shapes")
def declared_shapes(saved: Any) -> Any:
    main = saved.get_spec().mlProgram.functions["main"]
    made = [v for op in main.block_specializations[main.opset].operations for v in op.outputs]
    axes = {v.name: v.type.tensorType.dimensions for v in made}
    return {n: [d.constant.size if d.HasField("constant") else None for d in axes[n]] for n in axes}


@gives("dtypes")
def declared_dtypes(saved: Any) -> Any:
    arrays = {port.name: port.type.multiArrayType for port in saved.get_spec().description.output}
    return {name: a.ArrayDataType.Name(a.dataType).lower() for name, a in arrays.items()}


@gives("names")
def names(saved: Any) -> Any:
    return {"inputs": [*saved.input_description], "outputs": [*saved.output_description]}


@gives("loops")
def loops(saved: Any) -> int:
    text = str(saved.get_spec().mlProgram)
    return sum(text.count(f'type: "{op}"') for op in ("while_loop", "rnn", "gru", "lstm"))


def artifact(job: DeviceJob, package: str) -> Artifact:
    if job.device == "evaluator":
        saved = job.step(Stage.LOAD, read, package)
    else:
        saved = job.step(Stage.LOAD, load, package, _UNITS[job.device][0])
    spec = saved.get_spec()
    program = bare(read_program(spec, saved.weights_dir), spec)
    for view in (names, declared_shapes, declared_dtypes, loops):
        job.record(view, saved, optional=True)
    variables = program.variables()
    features = {feature.name: _dtype(feature) for feature in spec.description.output}
    dtypes = {name: features.get(name) for name in program.outputs}
    inputs = [feature.name for feature in spec.description.input]
    outputs = signature_order(dtypes)

    def answer(values: Mapping[str, Any]) -> Answer:
        return Answer([Port((name,), np.asarray(values[name]), key=name) for name in outputs])

    def evaluated(arrays: Sequence[Array]) -> Answer:
        job.emit("stage", stage=Stage.RUN.value)
        used = sorted({op.type for op in program.walk()} & _NOT_INFERRED)
        job.record_table("by_the_docs", {name: OPS[name] for name in used})
        job.record(infer, saved, None, None, optional=True)
        try:
            return answer(evaluate(program, dict(zip(inputs, arrays, strict=True))))
        except InvalidProgram as error:
            raise Breakdown(Stage.RUN, error) from None

    def predicted(arrays: Sequence[Array]) -> Answer:
        if has_app_interface(spec):
            raise NotJudged("only the evaluator judges a package with images or class labels")
        return answer(job.step(Stage.RUN, predict, saved, dict(zip(inputs, arrays, strict=True))))

    def tensors(arrays: Sequence[Array]) -> dict[str, Array]:
        ops = (op for op in program.operations if not op.type.startswith(("const", "list", "make")))
        every = tuple(v.name for op in ops for v in op.outputs if v.shape is not None)
        feed = dict(zip(inputs, arrays, strict=True))
        return job.attempt(Stage.RUN, evaluate, replace(program, outputs=every), feed)

    _, hardware = _UNITS.get(job.device, (None, None))
    return Artifact(
        [
            Port((each.name,), shape=variables[each.name].shape, bounds=_bounds(each))
            for each in spec.description.input
        ],
        [Port((n,), shape=variables[n].shape, dtype=dtypes[n], key=n) for n in outputs],
        evaluated if job.device == "evaluator" else predicted,
        loops=sum(op.type in ("while_loop", "rnn", "gru", "lstm") for op in program.walk()),
        precision=FP16 if _computes_in_half(program) else FP32,
        placement=(lambda: _placement(job.device, saved, hardware)) if hardware else None,
        second_opinion=None if job.device == "evaluator" else evaluated,
        tensors=tensors,
        twin=(lambda: twin_of(program, inputs, outputs)) if is_quantized(program) else None,
        save=partial(_saved, package),
    )


def _saved(package: str, folder: Path) -> Path:
    copy = Path(shutil.copytree(package, folder / "model.mlpackage"))
    # A package without weights still needs their folder, and archives drop one that is empty.
    for each in [path for path in copy.rglob("*") if path.is_dir() and not any(path.iterdir())]:
        (each / "empty").touch()
    return copy


def opened(job: DeviceJob, path: str) -> Artifact:
    """Load a bundle's package. It loads a copy, since coremltools writes to what it opens."""
    return _whole(job, str(_saved(path, job.folder)))


def from_file(path: str, job: Job) -> Artifact:
    return adapted(job.subject.inputs, _whole(job, path))


def _whole(job: DeviceJob, path: str) -> Artifact:
    """Load a package, after checking that it can be read and that it holds an ML Program."""
    coreml_functions(path)
    return artifact(job, path)


def _bounds(feature: Any) -> list[Bounds]:
    array = feature.type.multiArrayType
    if array.HasField("enumeratedShapes"):
        return [[(size, size) for size in each.shape] for each in array.enumeratedShapes.shapes]
    ranges = array.shapeRange.sizeRanges
    # A negative upper bound stands for none.
    axes = [(r.lowerBound, sys.maxsize if r.upperBound < 0 else r.upperBound) for r in ranges]
    return [axes] if axes else []


def _computes_in_half(program: Block) -> bool:
    return any(result.dtype == "float16" for op in program.walk() for result in op.outputs)


def _placement(device: str, saved: Any, hardware: str) -> Placement:
    plan = ct.models.compute_plan.MLComputePlan.load_from_path(
        saved.get_compiled_model_path(), saved.compute_unit
    )
    block = plan.model_structure.program.functions["main"].block
    usages = map(plan.get_compute_device_usage_for_mlprogram_operation, _planned(block))
    chosen = [type(usage.preferred_compute_device).__name__ for usage in usages if usage]
    return Placement.counted(device, chosen.count(hardware), len(chosen) - chosen.count(hardware))


def _planned(block: Any) -> Iterator[Any]:
    for operation in block.operations:
        yield operation
        for inner in operation.blocks:
            yield from _planned(inner)


def _dtype(feature: Any) -> str | None:
    array = feature.type.multiArrayType
    return _DTYPES.get(array.ArrayDataType.Name(array.dataType))


def absence(device: str) -> str | None:
    hardware = _UNITS[device][1]
    if hardware is None:
        return None
    try:
        found = ct.models.compute_device.MLComputeDevice.get_all_compute_devices()
    except (AttributeError, ValueError) as error:
        return f"Core ML cannot list its devices here: {error}"
    present = any(type(each).__name__ == hardware for each in found)
    return None if present else f"Core ML finds no {hardware}"
