"""For `--against`: fits the inputs to an artifact that the user converted in whatever way."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kconform.core.sites import shapes_agree
from kconform.judge.binding import bind_inputs
from kconform.judge.evidence import Answer, Array, Feed, NotJudged, Port, Reference, Slot
from kconform.judge.quantized.twin import Grid, Run, Twin, from_levels, levels_of
from kconform.worker.job import Artifact

_TO_CHANNELS_FIRST = (0, 3, 1, 2)


def _is_transposed(slot: Slot, port: Port) -> bool:
    """Return whether the artifact takes channels-first an image that is channels-last in Keras."""
    if slot.shape is None or port.shape is None or not len(slot.shape) == 4 == len(port.shape):
        return False
    moved = [slot.shape[axis] for axis in _TO_CHANNELS_FIRST]
    return not shapes_agree(slot.shape, port.shape) and shapes_agree(moved, port.shape)


def adapted(slots: Sequence[Slot], artifact: Artifact) -> Artifact:
    """Return the artifact wrapped so that it takes and gives the same arrays as the model.

    The wrapper converts to the artifact's own layout, dtypes and scales, as its users would.
    """
    exact = artifact.exact
    fed = partial(as_fed, slots, artifact.inputs)

    def run(inner: Callable[[Sequence[Array]], Answer], arrays: Sequence[Array]) -> Answer:
        answer = inner(fed(arrays))
        scales = {port.names: port.quantization for port in artifact.outputs or ()}
        ports = [_in_floats(port, scales.get(port.names)) for port in answer.outputs]
        return replace(answer, outputs=ports)

    def tensors(arrays: Sequence[Array]) -> Mapping[str, Array]:
        assert artifact.tensors is not None
        return artifact.tensors(fed(arrays))

    def twin() -> Twin:
        assert artifact.twin is not None
        plain = artifact.twin()

        def load(weights: Sequence[Array], grids: Sequence[Grid], tapped: bool) -> Run:
            call = plain.load(weights, grids, tapped)
            return lambda arrays: call(fed(arrays, _as_the_twin_takes))

        return replace(plain, load=load)

    return replace(
        artifact,
        run=artifact.run and partial(run, artifact.run),
        exact=exact and replace(exact, run=partial(run, exact.run)),
        in_half=artifact.in_half and partial(run, artifact.in_half),
        tensors=artifact.tensors and tensors,
        twin=artifact.twin and twin,
        adapts=True,
    )


def _as_taken(array: Array, port: Port) -> Array:
    """Return the array in the port's dtype, and quantized if the port is.

    Integers are not quantized: if the model itself takes them, they already are the levels.
    """
    if port.quantization and array.dtype.kind == "f":
        scale, zero_point = port.quantization
        array = np.clip(np.round(array / scale) + zero_point, *levels_of(str(port.dtype)))
    as_it_is = port.dtype in (None, "string") or array.dtype == object
    return np.asarray(array, None if as_it_is else port.dtype, order="C")


def as_fed(
    slots: Sequence[Slot],
    ports: Sequence[Port],
    arrays: Sequence[Array],
    convert: Callable[[Array, Port], Array] = _as_taken,
) -> list[Array]:
    """Convert arrays to the layout, dtypes and scales of the ports. Both are in the same order."""
    pairs = {p: slots[s] for s, p in bind_inputs(slots, ports).items()}
    fed = []
    for place, (array, port) in enumerate(zip(arrays, ports, strict=True)):
        if _is_transposed(pairs[place], port):
            array = array.transpose(_TO_CHANNELS_FIRST)
        fed.append(convert(array, port))
    return fed


def _as_the_twin_takes(array: Array, port: Port) -> Array:
    """Return the array for the twin, a float copy of a quantized file that takes real values."""
    if port.quantization is None:
        return _as_taken(array, port)
    real = array if array.dtype.kind == "f" else from_levels(array, *port.quantization)
    return np.asarray(real, np.float32, order="C")


def _in_floats(port: Port, quantization: tuple[float, int] | None) -> Port:
    if quantization is None or port.value is None:
        return port
    return replace(port, value=from_levels(port.value, *quantization))


def _fed_shape(slot: Slot, port: Port, feed: Feed) -> Sequence[int]:
    shape = feed[slot.label].shape
    return [shape[axis] for axis in _TO_CHANNELS_FIRST] if _is_transposed(slot, port) else shape


def _takes(port: Port, shape: Sequence[int]) -> bool:
    """Return whether the shape is within the port's bounds, if it has any."""
    return not port.bounds or any(
        all(low <= size <= high for size, (low, high) in zip(shape, bounds, strict=False))
        for bounds in port.bounds
    )


def taken_by(ports: Sequence[Port], reference: Reference) -> list[bool]:
    """Return for each sample whether its sizes are within the bounds of the artifact's inputs."""
    slots = reference.inputs
    pairs = [(slots[s], ports[p]) for s, p in bind_inputs(slots, ports).items() if ports[p].bounds]
    return [
        all(_takes(port, _fed_shape(slot, port, sample.feed)) for slot, port in pairs)
        for sample in reference.samples
    ]


def within_bounds(reference: Reference, ports: Sequence[Port], given: Sequence[bool]) -> Reference:
    """Return the reference without the sizes that the artifact says it does not take.

    The first sample stands in for each of those, so that the others keep their numbers. None of
    those that are `given` may be left out.
    """
    taken = taken_by(ports, reference)
    if all(taken):
        return reference
    if any(own and not ok for own, ok in zip(given, taken, strict=False)):
        raise NotJudged("the inputs have sizes outside the artifact's own bounds")
    first = reference.samples[0]
    samples = [sample if ok else first for sample, ok in zip(reference.samples, taken, strict=True)]
    note = "sizes outside the artifact's own bounds were left out"
    return replace(reference, samples=samples, notes=[*reference.notes, note])


def _sizes_taken(slot: Slot, port: Port, feed: Feed) -> list[int | None]:
    """Return the port's shape, with each axis fixed that the feed would take past its bounds."""
    sizes, fed = list(port.shape or ()), _fed_shape(slot, port, feed)
    if _takes(port, fed) or len(fed) != len(sizes):
        return sizes
    for axis, (low, high) in enumerate(port.bounds[0]):
        if not low <= fed[axis] <= high:
            # Rows are split into batches, for which the least size is the likeliest to divide them.
            sizes[axis] = high if axis > 0 and fed[axis] > high else max(low, 1)
    return sizes


def narrowed(slots: Sequence[Slot], ports: Sequence[Port], feed: Feed) -> list[Any]:
    """Return the label and the shape of each input that the artifact fixes further than the model.

    For example, it may fix a dynamic batch to one row.
    """
    shapes = []
    for s, p in bind_inputs(slots, ports).items():
        slot, sizes = slots[s], _sizes_taken(slots[s], ports[p], feed)
        if _is_transposed(slot, ports[p]):
            sizes = [sizes[0], *sizes[2:], sizes[1]]
        if slot.shape is not None and shapes_agree(slot.shape, sizes):
            merged = [
                new if old is None else old for old, new in zip(slot.shape, sizes, strict=True)
            ]
            if merged != list(slot.shape):
                shapes.append((slot.label, merged))
    return shapes
