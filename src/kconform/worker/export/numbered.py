"""The model as converters get it for an export: flat, not training, and with numbered tensors.

No converter loses such names or their order, so the model's own can be put back in the file.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from kconform.core.finding import Stage
from kconform.core.interface import Feature, Interface
from kconform.core.options import TRIAL
from kconform.remedies.rules import rule
from kconform.remedies.tensor_lists import may_have_a_long_list
from kconform.worker import layer_names
from kconform.worker.calibration import Samples
from kconform.worker.job import Job
from kconform.worker.model import interface
from kconform.worker.model.explicit_state import state_pairs
from kconform.worker.model.loading import tables_of
from kconform.worker.model.subject import Subject
from kconform.worker.tracing import trace

#: Within a job's folder, the one that holds the file and nothing else.
_FOLDER = "export"


def input_name(feature: Feature) -> str:
    return f"kconform_input_{feature.number:04}"


def output_name(feature: Feature) -> str:
    return f"kconform_output_{feature.number:04}"


def names_of(wanted: Interface) -> tuple[dict[str, str], dict[str, str]]:
    """For the inputs and for the outputs: the name for each number, in the file's order."""
    inputs = {input_name(feature): feature.name for feature in wanted.inputs}
    return inputs, {output_name(feature): feature.name for feature in wanted.outputs}


def _function(subject: Subject) -> Any:
    def call(*inputs: Any) -> dict[str, Any]:
        outputs = interface.flatten(subject.model(subject.pack(inputs), training=False))
        return {f"kconform_output_{n:04}": tensor for n, tensor in enumerate(outputs)}

    slots = enumerate(subject.inputs)
    specs = [tf.TensorSpec(slot.shape, slot.dtype, f"kconform_input_{n:04}") for n, slot in slots]
    return tf.function(call, input_signature=specs)


def save(traced: Any, owner: Any, folder: Path) -> str:
    """Saves only what the trace has captured, and none of Keras' own functions."""
    root = tf.Module()
    tables = tables_of(owner)
    used = {id(tensor) for tensor in traced.captured_inputs}
    root.captured = [*traced.variables, *(t for t in tables if id(t.resource_handle) in used)]
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(root, path := f"{folder}/saved_model", traced, options)
    return path


def function(job: Job) -> Any:
    """It is traced already."""
    made = job.shared_step(Stage.EXPORT, _function, job.subject)
    job.shared_step(Stage.EXPORT, trace, made)
    return made


def traced(job: Job) -> Any:
    return job.shared_step(Stage.EXPORT, trace, function(job))


def _without_lists(traced: Any) -> Any:
    def call(*inputs: Any) -> Any:
        outputs = rule("no_tensor_lists").replay().function(traced, inputs)
        return tf.nest.pack_sequence_as(traced.structured_outputs, outputs)

    specs = traced.structured_input_signature[0]
    return trace(tf.function(call, input_signature=specs, autograph=False))


def saved_model(job: Job) -> str:
    return job.shared_step(Stage.EXPORT, save, traced(job), job.subject.owner, job.folder)


def with_linear_loops(job: Job) -> str:
    """Return a SavedModel for a converter whose own tensor lists are copied at every write."""
    if not may_have_a_long_list(traced(job).graph):
        return saved_model(job)
    chosen = job.shared_step(Stage.EXPORT, _without_lists, traced(job))
    return job.shared_step(Stage.EXPORT, save, chosen, job.subject.owner, job.folder)


def samples(job: Job) -> Samples:
    features = sorted(job.wanted.inputs, key=lambda feature: feature.number)
    slots = job.subject.inputs
    names = tuple((input_name(f), slots[f.number].label) for f in features)
    return Samples(job.subject, names, halved=TRIAL in job.options)


def output_ranges(samples: Samples) -> dict[str, tuple[float, float]]:
    """A stateful model's are left to the quantizer, since Keras would have to repeat its calls."""
    ranges = {} if samples.subject.eager.stateful else samples.output_ranges()
    return {f"kconform_output_{number:04}": ends for number, ends in ranges.items()}


def layer_namer(job: Job) -> Callable[[str], str]:
    """Return a function that gives the Keras layer of a tensor, before the ports have names."""
    outputs = sorted(map(output_name, job.wanted.outputs))
    return layer_names.layer_namer(job.subject, outputs)


def state(job: Job) -> dict[str, str]:
    """Return the output for each input of explicit state."""
    inputs = {feature.name: input_name(feature) for feature in job.wanted.inputs}
    outputs = {feature.name: output_name(feature) for feature in job.wanted.outputs}
    pairs = state_pairs(job.subject.case, inputs, outputs)
    return {inputs[name]: outputs[output] for name, output in pairs.items()}


def folder_of(job: Job) -> Path:
    (job.folder / _FOLDER).mkdir(exist_ok=True)
    return job.folder / _FOLDER
