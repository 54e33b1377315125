"""For `--against` without samples: makes up inputs that reach every class, label and clamp.

A file that is wrong in one class is right on all the inputs that leave this class near zero.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from kconform.core.domain import LARGEST_HALF
from kconform.judge.evidence import Array, Feed, Slot
from kconform.worker.model import variations
from kconform.worker.model.batches import Batch, dynamic_batches
from kconform.worker.model.eager import EagerModel
from kconform.worker.model.goals import Goal, margins
from kconform.worker.model.ranges import Domain
from kconform.worker.model.variations import Variation
from kconform.worker.server import progress

#: A round climbs the gradient from new inputs, in steps that grow by this factor.
_STEPS, _GROWTH = 24, 1.25
#: The size of the first step, as a share of the input's standard deviation.
_FIRST_STEP = 0.05
_MOST_ROUNDS, _MOST_IDLE_ROUNDS = 128, 4
#: The calls of a deep model are slow, so all rounds together read only this many weights.
_MOST_READS = 20_000
_MOST_ROWS, _MOST_ELEMENTS = 64, 2**16
#: The climb goes on this far past a clamp, so that a missing one shows in the outputs.
_OVERSHOOT = {"clamps": 0.5}

Units = Mapping[Goal, Array]


@dataclass(frozen=True)
class Reached:
    batches: list[Batch]
    #: What no input reaches, in words.
    missing: str | None


def reaching(
    model: EagerModel, batches: Sequence[Batch], slots: Sequence[Slot], ranges: Domain
) -> Reached:
    """Return further batches that reach the classes, labels and clamps that these ones miss."""
    first = batches[0]
    unreached: dict[Goal, Array] = {}
    shapes: dict[str, tuple[int, ...]]
    for batch in batches:
        for goal, margin in _margins(model, batch.feed).items():
            unreached[goal] = unreached.get(goal, np.array(True)) & ~(np.array(margin) >= 0)
    dynamic = dynamic_batches(slots)
    row = sum(first.feed[name][:1].size for name in dynamic)
    rows = min(_MOST_ROWS, max(2, _MOST_ELEMENTS // max(1, row)))
    shapes = {n: (rows, *v.shape[1:]) if n in dynamic else v.shape for n, v in first.feed.items()}
    shapes = {name: shape for name, shape in shapes.items() if shape and all(shape)}
    rounds = min(_MOST_ROUNDS, max(2, _MOST_READS // (_STEPS * max(1, len(model.weights)))))
    found = []
    at_once = _count(unreached)
    idle = 0
    for seed in range(rounds):
        if not _count(unreached) or idle == _MOST_IDLE_ROUNDS:
            break
        start = variations.resampled(first.feed, shapes, seed)
        feed, left = _climbed(model, start, unreached, _some(unreached, at_once, seed), ranges)
        if _count(left) < _count(unreached):
            where = " with inputs that reach more of its classes, labels and clamps"
            found.append(first.varied(Variation(variations.replaced, (feed,), where)))
            unreached = dict(left)
            idle = 0
        else:
            # Goals can be in each other's way, so aim at fewer at once.
            at_once = max(1, min(at_once, _count(unreached)) // 8)
            idle += 1
    return Reached(found, _in_words(unreached))


def _margins(model: EagerModel, feed: Feed) -> dict[Goal, tf.Tensor]:
    """Return the margins of a call with this feed, or nothing if Keras refuses it."""
    progress()
    try:
        return margins(lambda: model.tensors(feed))
    except (tf.errors.InvalidArgumentError, ValueError):
        return {}
    finally:
        model.reset()


def _climbed(
    model: EagerModel, start: Feed, unreached: Units, aims: Units, ranges: Domain
) -> tuple[Feed, Units]:
    """Follow the gradient of the float inputs towards the `aims`.

    Return the best feed on the way, and the units that it leaves unreached.
    """
    feed = start
    best = start, unreached
    sizes = {name: float(value.std()) or 1.0 for name, value in start.items() if _moves(value)}
    for step in range(_STEPS):
        floats = {name: tf.constant(feed[name]) for name in sizes}
        with tf.GradientTape() as tape:
            tape.watch(floats)
            near = _margins(model, {**feed, **floats})
            short = [
                tf.reduce_sum(tf.where(aims[g], tf.minimum(m - _OVERSHOOT.get(g.kind, 0), 0), 0))
                for g, m in near.items()
                if g in aims
            ]
            total = tf.add_n([tf.constant(0.0), *short])
        left = {g: u & ~(np.array(near.get(g, -1)) >= 0) for g, u in unreached.items()}
        if _count(left) <= _count(best[1]):
            best = feed, left
        if not total < 0 or (slopes := _slopes(tape, total, floats)) is None:
            break
        moved = dict(feed)
        for name, slope in slopes.items():
            further = feed[name] + _FIRST_STEP * sizes[name] * _GROWTH**step * np.sign(slope)
            low, high = ranges.get(name, (-LARGEST_HALF, LARGEST_HALF))
            low, high = min(low, start[name].min()), max(high, start[name].max())
            moved[name] = np.asarray(np.clip(further, low, high), feed[name].dtype)
        feed = moved
    return best


def _moves(value: Array) -> bool:
    return value.dtype.kind == "f" and value.size > 0


def _slopes(tape: tf.GradientTape, total: tf.Tensor, floats: Feed) -> Feed | None:
    """Return the gradient of `total` for each float input, or None if there is none to follow."""
    try:
        slopes = tape.gradient(total, floats)
    except (LookupError, tf.errors.OpError):
        return None
    dense = {name: tf.convert_to_tensor(each) for name, each in slopes.items() if each is not None}
    return {name: np.nan_to_num(np.array(each)) for name, each in dense.items()} or None


def _count(units: Units) -> int:
    return sum(int(each.sum()) for each in units.values())


def _some(units: Units, count: int, seed: int) -> Units:
    """Return this many of the units, chosen at random."""
    pairs = [(goal, unit) for goal, each in units.items() for unit in np.flatnonzero(each)]
    chosen = {goal: np.zeros_like(each) for goal, each in units.items()}
    for number in np.random.default_rng(seed).permutation(len(pairs))[:count]:
        goal, unit = pairs[number]
        chosen[goal][unit] = True
    return chosen


def _in_words(unreached: Units) -> str | None:
    parts = []
    for goal, units in unreached.items():
        if units.any() and goal.kind == "clamps":
            parts.append(f"the clamp in {goal.place or 'the model'}")
        elif units.any():
            parts.append(f"{units.sum()} of the {units.size} {goal.kind} of output {goal.place}")
    parts = list(dict.fromkeys(parts))
    more = f" and {len(parts) - 3} more" if len(parts) > 3 else ""
    return f"none that was tried reaches {', '.join(parts[:3])}{more}" if parts else None
