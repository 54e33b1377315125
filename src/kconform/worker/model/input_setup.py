"""Finds the inputs of a newly built model, and chooses the calls with which it is checked."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from kconform.core.case import Case
from kconform.core.errors import InputError
from kconform.judge.evidence import Feed, Slot
from kconform.judge.quantized.twin import LARGE
from kconform.worker import backend
from kconform.worker.messages import summarize
from kconform.worker.model import feeds, interface, loading, stored, weights
from kconform.worker.model.batches import Batch, as_stream, other_sizes, revealing, with_probes
from kconform.worker.model.eager import EagerModel
from kconform.worker.model.explicit_state import FRAMES, made_explicit
from kconform.worker.model.given import samples_in
from kconform.worker.model.holdout import half_held_out
from kconform.worker.model.made_up import suitable
from kconform.worker.model.network import network_of
from kconform.worker.model.portion import portion
from kconform.worker.model.preprocessing import at_own_image_size
from kconform.worker.model.ranges import Domain, given_ranges, moved_into
from kconform.worker.model.reaching import reaching
from kconform.worker.model.variations import other_batch_sizes, probing
from kconform.worker.steps import Breakdown

if TYPE_CHECKING:
    from kconform.worker.model.subject import Subject

_MOST_OUTPUT_BYTES = 4 * 2**30
#: A model with more weight tensors than this is slow to call eagerly.
_MANY_WEIGHTS = 100


def set_up_inputs(subject: Subject, calls: Sequence[Batch]) -> None:
    """Give the subject its inputs, its initial state and its batches.

    If there are `calls`, and the inputs make only one batch, they are taken as the batches.
    """
    module, path = subject.module, subject.case.setup.inputs
    case = _case_of_whole_model(subject)
    given = samples_in(path, case, subject.model) if path else loading.given_inputs(case, module)
    if hasattr(module, "stand_ins") and given:
        _use_stand_ins(subject, given)
        return
    subject.read_inputs(given)
    if given and not (subject.symbolic or case.generated) and len(given) > 1:
        _choose_nest(subject, given)
    # Again, since a subclassed model had no inputs before they were read.
    case = _case_of_whole_model(subject)
    subject.inputs = feeds.reshaped(case, subject.inputs)
    subject.made_up = not given
    ranges = given_ranges(case, subject.inputs)
    if not given:
        slots = at_own_image_size(subject.model, subject.inputs)
        given = moved_into(suitable(case, slots, network_of(subject.model)), ranges)
    origin = path or f"{loading.label(case)}: inputs()"
    parts = _split_into_batches(subject, origin, given)
    _build(subject, parts[0])
    if subject.case.setup.derives:
        parts = _derive(subject, parts)
        ranges = given_ranges(subject.case, subject.inputs)
    subject.start([Batch(parts[0])])
    if calls and len(parts) == 1:
        subject.batches = list(calls)
        return
    if len(parts) > 1:
        _require_room(subject, origin, parts)
        _number_batches(subject, parts)
    _complete_batches(subject, ranges)


def _split_into_batches(subject: Subject, origin: str, given: Feed) -> list[Feed]:
    setup = subject.case.setup
    in_order = not isinstance(subject.nest, Mapping)
    # Of a large model's batches, the twin of a quantized file runs only a few.
    large = sum(math.prod(weight.shape) for weight in subject.model.weights) > LARGE
    divided = setup.holds_out or (large and setup.fitness is not None)
    parts = feeds.fitted(origin, given, subject.inputs, in_order, bool(setup.inputs), divided)
    if setup.static:
        _fix_sizes(subject, parts[0])
        # The last rows are repeated to fill their batch.
        parts[-1] = {k: np.resize(v, parts[0][k].shape) for k, v in parts[-1].items()}
    return parts


def _number_batches(subject: Subject, parts: Sequence[Feed]) -> None:
    """Make a numbered batch of each part. A case that is cut down keeps only one of them."""
    case = subject.case
    subject.batches = [Batch(feed, f" in batch {n + 1}", n) for n, feed in enumerate(parts)]
    narrowed = case.setup.batch is not None or case.cuts or case.taps
    if narrowed and not subject.eager.stateful:
        # Every cut holds a layer's results, which for all the batches would fill the memory.
        number = case.setup.batch or 0
        subject.batches = subject.batches[number : number + 1]
        subject.first_row = number * max(len(value) for value in parts[0].values() if value.ndim)


def _complete_batches(subject: Subject, ranges: Domain) -> None:
    """Hold some of the given batches out if asked, and add those that show what they may miss."""
    case, eager, slots = subject.case, subject.eager, subject.inputs
    if case.setup.holds_out:
        stream = eager.stateful or case.setup.explicit_state
        subject.batches = half_held_out(subject.batches, stream)
    if not case.convert_only:
        subject.batches += other_sizes(eager, subject.batches[0], slots, case.setup.rows)
    runs_eagerly = not (case.convert_only or case.graph_mode)
    if runs_eagerly:
        thorough = not case.generated
        subject.batches += revealing(_quickest(subject), subject.batches, slots, ranges, thorough)
    if case.setup.brought and subject.made_up and backend.BACKEND.traces and runs_eagerly:
        reached = reaching(eager, subject.batches, slots, ranges)
        subject.batches += reached.batches
        subject.unreached = reached.missing
    if eager.stateful:
        subject.batches = as_stream(subject.batches)
    subject.batches = with_probes(subject.batches, case.setup.probes, eager.stateful)


def _case_of_whole_model(subject: Subject) -> Case:
    """Return the case without the shapes and ranges of inputs that only its file will have."""
    setup, tensors = subject.case.setup, interface.symbolic(subject.model)
    if not setup.derives:
        return subject.case
    slots = interface.input_slots(tensors[0]) if tensors else subject.inputs
    return _only_about(subject.case, slots, unnamed=not setup.after)


def _only_about(case: Case, slots: Sequence[Slot], unnamed: bool) -> Case:
    """Return the case with the shapes and ranges of these inputs alone.

    With `unnamed`, it also keeps those that name no input.
    """
    names = {slot.label for slot in slots}
    if unnamed:
        names.add("")
    shapes = tuple(each for each in case.setup.shapes if each[0] in names)
    ranges = tuple(each for each in case.setup.ranges if each[0] in names)
    return replace(
        case, setup=replace(case.setup, shapes=shapes, ranges=ranges, explicit_state=False)
    )


def _derive(subject: Subject, parts: list[Feed]) -> list[Feed]:
    """Replace the user's model with the one that the file is to hold, and return its feeds."""
    case, setup = subject.case, subject.case.setup
    if setup.after or setup.until:
        subject.model, parts = portion(case, subject.model, subject.inputs, parts)
        subject.read_inputs(None)
        own = _only_about(case, subject.inputs, unnamed=True) if setup.explicit_state else case
        subject.inputs = feeds.reshaped(own, subject.inputs)
        ranges = given_ranges(own, subject.inputs) if subject.made_up else {}
        parts = [each for part in parts for each in _fitted(subject, moved_into(part, ranges))]
    if setup.explicit_state:
        more = _more_frames(subject, parts[0]) if setup.fitness is None else ()
        pack = partial(tf.nest.pack_sequence_as, subject.nest)
        subject.model, parts = made_explicit(case, subject.model, subject.inputs, pack, parts, more)
        subject.read_inputs(None)
        subject.inputs = feeds.reshaped(case, subject.inputs)
    return parts


def _fitted(subject: Subject, feed: Feed) -> list[Feed]:
    origin = loading.label(subject.case)
    return feeds.fitted(origin, feed, subject.inputs, in_order=True, from_a_file=False)


def _more_frames(subject: Subject, first: Feed) -> Iterator[Feed]:
    """Yield made-up frames of a stream, in the sizes of its first frame."""
    slots = [feeds.sized_as_fed(slot, [first]) for slot in subject.inputs]
    network = network_of(subject.model)
    ranges = given_ranges(_only_about(subject.case, slots, unnamed=True), slots)
    for seed in range(1, 2 * FRAMES):
        frame = moved_into(suitable(subject.case, slots, network, seed), ranges)
        yield from _fitted(subject, frame)


def _quickest(subject: Subject) -> EagerModel:
    """Return the quickest way to call the model many times.

    For a deep model that is the trace that the routes share, which they need anyway.
    """
    eager = subject.eager
    deep = len(subject.model.weights) > _MANY_WEIGHTS and not subject.case.generated
    if not (deep and backend.BACKEND.traces):
        return eager
    if eager.changes or tf.config.get_visible_devices("GPU"):
        return eager
    try:
        trace = subject.routes_trace()
    except Breakdown:
        return eager
    traced = eager.through(lambda feed: trace(*map(tf.constant, subject.arrays(feed))))
    return traced if traced.outputs(subject.feeds[0]) else eager


def _fix_sizes(subject: Subject, feed: Feed) -> None:
    subject.fixed = [slot.label for slot in subject.inputs if None in (slot.shape or ())]
    subject.inputs = [feeds.sized_as_fed(slot, [feed]) for slot in subject.inputs]


def _require_room(subject: Subject, origin: str, parts: Sequence[Feed]) -> None:
    """Raise InputError if the outputs would take too much memory. Every batch's are kept."""
    first = None if subject.case.convert_only else subject.eager.outputs(parts[0])
    size = len(parts) * sum(value.nbytes for value in first or ())
    if size > _MOST_OUTPUT_BYTES:
        raise InputError(
            f"{origin} would give {size >> 30} GiB of outputs, and the limit is "
            f"{_MOST_OUTPUT_BYTES >> 30} GiB; give fewer samples"
        )


def _choose_nest(subject: Subject, given: Feed) -> None:
    """Find out whether a subclassed model takes a dict or a tuple, by calling it with each."""
    slots = {slot.label: slot for slot in subject.inputs}
    if sum(value.nbytes for value in given.values()) > stored.LARGE:
        given = {name: np.array(v[:2] if v.ndim else v) for name, v in given.items()}
    tensors = {
        name: backend.as_tensor(value.astype("float32") if value.dtype == np.float64 else value)
        for name, value in given.items()
    }
    state = EagerModel(subject.model, dict)
    errors = []
    for inputs in (tensors, tuple(tensors.values())):
        try:
            subject.model(inputs, training=False)
        except Exception as error:
            errors.append(summarize(error))
            continue
        finally:
            state.reset()
        if isinstance(inputs, tuple):
            subject.inputs = [slots[name] for name in given]
            subject.nest = (0,) * len(given)
        return
    raise InputError(
        f"{loading.label(subject.case)}: the model takes {list(given)} neither as a dict "
        f"({errors[0]}) nor as a tuple ({errors[1]}); its call must take them as one argument"
    )


def _use_stand_ins(subject: Subject, given: Feed) -> None:
    """Set up a generated case that has had nodes cut out.

    Its `stand_ins()` computes their results, which have become inputs, from the original inputs.
    """
    case, module = subject.case, subject.module
    more = other_batch_sizes(given, module.DYNAMIC)[0]
    with loading.blamed_on(case, "stand_ins()"):
        first, second = (module.stand_ins(feed) for feed in (given, more(given)))
    subject.read_inputs(first)
    if case.setup.static:
        _fix_sizes(subject, first)
    _build(subject, first)
    batches = [Batch(first)]
    if any(None in (slot.shape or ()) for slot in subject.inputs):
        batches.append(Batch(second, more.where, None, more))
    subject.start(batches)
    if subject.eager.stateful:
        subject.batches = as_stream(subject.batches)
    for probe in map(probing, case.setup.probes):
        with loading.blamed_on(case, "stand_ins()"):
            feed = module.stand_ins(probe(given))
        subject.batches.append(Batch(feed, probe.where, None, probe, searched=True))


def _build(subject: Subject, feed: Feed) -> None:
    """Have the model make its weights if it has not yet, and replace them if the case says so."""
    case, model = subject.case, subject.model
    if not model.built or case.setup.random_weights:
        first = subject.pack(list(map(backend.as_tensor, subject.arrays(feed))))
        with loading.blamed_on(case, "calling the model"):
            model(first)
        if case.setup.random_weights:
            weights.randomize(model, first)
    if case.setup.weights:
        with loading.blamed_on(case, "giving it the weights of another back end"):
            weights.restore(model, case.setup.weights)
