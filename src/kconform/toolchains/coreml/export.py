"""Writes an `.mlpackage` with the model's names, in the model's order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import coremltools as ct
from coremltools.converters.mil.mil.passes.defs.preprocess import NameSanitizer

from kconform.core.finding import Stage
from kconform.core.interface import DOMAIN_KEY, Interface
from kconform.core.options import QUANTIZE
from kconform.core.reason import Why
from kconform.toolchains.coreml import weights
from kconform.toolchains.coreml.convert import converted, shapes_of
from kconform.toolchains.coreml.quantize import in_half, with_int8_weights
from kconform.toolchains.coreml.run import artifact
from kconform.worker.export import numbered
from kconform.worker.export.names import renaming, require_distinct
from kconform.worker.job import Artifact, Job, NotApplicable


def require_valid_names(wanted: Interface) -> None:
    require_distinct(wanted)
    for feature in (*wanted.inputs, *wanted.outputs):
        if (allowed := NameSanitizer("var_").sanitize_name(feature.name)) != feature.name:
            raise NotApplicable(
                f"{feature.name!r} is no valid name in an ML Program; rename it, as to {allowed!r}",
                Why.CANNOT_NAME,
            )


def export(way: str, job: Job) -> Artifact:
    require_valid_names(job.wanted)
    traced = numbered.traced(job)
    mode = job.options.get(QUANTIZE)
    # `in_half` converts the same trace once more, and compares the two.
    if mode != "fp16" and (matrices := weights.large_matrices(traced)):
        arguments = numbered.function(job), matrices, shapes_of(job), job.folder
        package, traced = job.attempt(Stage.CONVERT, weights.convert, *arguments)
    else:
        package = converted(job, traced, "FLOAT32")
    if mode == "fp16":
        package = in_half(job, traced, package, numbered.samples(job))
    elif mode:
        package = with_int8_weights(job, package)
    # The converter goes by the names of the trace's tensors.
    outputs = {traced.outputs[each.number].op.name: each.name for each in job.wanted.outputs}
    return delivered(job, package, outputs)


def delivered(job: Job, package: str, outputs: Mapping[str, str]) -> Artifact:
    """Write a converted package as the export's file, with `outputs` renamed, and load that."""
    path = numbered.folder_of(job) / "model.mlpackage"
    job.attempt(Stage.CONVERT, write, package, job.wanted, outputs, path)
    return replace(artifact(job, str(path)), advice=list(_bounds(job)))


def _bounds(job: Job) -> Iterator[str]:
    """Yield a line of advice for each input with a dynamic axis, giving the bounds that it got."""
    shapes = shapes_of(job)
    for feature in job.wanted.inputs:
        if None in (feature.shape or ()):
            axes = shapes[feature.number]
            sizes = ",".join(str(n) if isinstance(n, int) else f"{n[0]}..{n[1]}" for n in axes)
            yield f"Core ML needs bounds, so {feature.name} takes [{sizes}]"


def write(package: str, wanted: Interface, outputs: Mapping[str, str], path: Path) -> None:
    """Save a copy of the package with the wanted names and order of inputs and outputs.

    It renames them itself, since `ct.utils.rename_feature` misses the uses of a name inside a loop
    or a branch.
    """
    inputs = numbered.names_of(wanted)[0]
    saved = ct.models.MLModel(package, skip_model_load=True)
    spec = saved.get_spec()
    spec.description.metadata.userDefined[DOMAIN_KEY] = wanted.domain_json
    main, description = spec.mlProgram.functions["main"], spec.description
    top = main.block_specializations[main.opset]
    places = {name: place for place, name in enumerate([*inputs, *outputs])}
    for ports in (main.inputs, description.input, description.output):
        ports.sort(key=lambda port: places.get(port.name, len(places)))
    top.outputs.sort(key=lambda name: places.get(name, len(places)))
    blocks = list(_blocks(top))
    named = [*main.inputs, *description.input, *description.output]
    named += (each for block in blocks for each in _named(block))
    new = renaming({**inputs, **outputs}, (each.name for each in named))
    for each in named:
        each.name = new.get(each.name, each.name)
    for block in blocks:
        block.outputs[:] = [new.get(name, name) for name in block.outputs]
    ct.models.MLModel(spec, weights_dir=saved.weights_dir, skip_model_load=True).save(str(path))


def _blocks(block: Any) -> Iterator[Any]:
    yield block
    for inner in (each for operation in block.operations for each in operation.blocks):
        yield from _blocks(inner)


def _named(block: Any) -> Iterator[Any]:
    """Yield each message of a block that has a variable's name: inputs, results and arguments."""
    yield from block.inputs
    for operation in block.operations:
        yield from operation.outputs
        bindings = (each for argument in operation.inputs.values() for each in argument.arguments)
        yield from (each for each in bindings if each.HasField("name"))
