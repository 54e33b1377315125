"""The facts about an op that only a run of its trace shows."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from kconform.core.sites import Fact
from kconform.worker.gpus import on_cpu
from kconform.worker.model.facts import class_of, has_a_finite_range
from kconform.worker.model.subject import Subject
from kconform.worker.reference.interpreter import Op, Program, Value
from kconform.worker.server import progress
from kconform.worker.trace.op_facts import convolution_facts, strided_slice_facts
from kconform.worker.trace.traces import Trace

#: The facts that only a run can tell.
FROM_A_RUN = {"values", "empty_operand", "empty_result", "infinite_result", "backwards"}
#: Inside a loop or a call, a trace does not show the shape of a kernel.
FROM_A_RUN |= {"grouped", "stride_over_kernel", "axis_1_like_last", "many_turns"}
FROM_A_RUN |= {"strided_odd_margin", "channels_in_threes", "all_zero", "lopsided", "finite_range"}
FROM_A_RUN |= {"past_24_bits", "past_32_bits"}
#: Of many given batches, only this many are run to find those facts.
_MOST_RUNS = 4
#: Up to this angle, XNNPACK's sine and cosine are right to 4e-7.
_FEW_RADIANS = 1e5


def _is_lopsided(tensors: Sequence[Any]) -> bool:
    """Return whether one of the tensors would fit into a few 16-bit steps of another."""
    largest = [float(np.abs(each).max(initial=0)) for each in tensors]
    return min(largest, default=0) < 2**-14 * max(largest, default=0)


def facts_of_runs(
    subject: Subject, trace: Trace, wanted: Mapping[tuple[str, str], Any], in_a_loop: bool
) -> dict[tuple[str, str], Any]:
    """Run the trace, and return for each wanted op the distinct sets of facts that it shows.

    Ops are keyed by their name and type.
    """
    seen: dict[tuple[str, str], set[tuple[tuple[str, Fact], ...]]] = defaultdict(set)
    last_index: dict[str, int] = {}

    def watch(step: Op, operands: Sequence[Value], results: list[Any]) -> None:
        if not operands or (op := wanted.get((step.node.name, step.type))) is None:
            return
        given = [each.tensor for each in operands]
        arrays = [np.array(t) for t in given if t.dtype.is_floating or t.dtype.is_integer]
        facts: dict[str, Fact] = {"values": class_of(arrays)}
        facts["empty_operand"] = 0 in tuple(given[0].shape)
        facts["axis_1_like_last"] = given[0].ndim > 2 and given[0].shape[1] == given[0].shape[-1]
        facts["empty_result"] = any(0 in tuple(each.shape) for each in results)
        floats = [np.array(each) for each in results if each.dtype.is_floating]
        facts["all_zero"] = any(not each.any() for each in (*arrays[:1], *floats))
        facts["lopsided"] = _is_lopsided([*arrays, *floats])
        facts["infinite_result"] = any(np.isinf(each).any() for each in floats)
        facts["finite_range"] = all(map(has_a_finite_range, (*arrays, *floats)))
        whole = (np.array(each, np.float64) for each in results if each.dtype.is_integer)
        most = max((np.abs(each).max(initial=0) for each in whole), default=0)
        facts |= {"past_24_bits": bool(most > 2**24), "past_32_bits": bool(most >= 2**31)}
        if op.type == "StridedSlice":
            facts |= strided_slice_facts(op, given[1:], tuple(given[0].shape))
        elif op.type.startswith("Conv"):
            facts |= convolution_facts(op, given)
        elif op.type in ("Sin", "Cos"):
            facts["many_turns"] = any((np.abs(each) > _FEW_RADIANS).any() for each in arrays)
        elif op.type == "TensorListSetItem":
            facts["backwards"] = int(given[1]) == last_index.get(op.name, -1) - 1
            last_index[op.name] = int(given[1])
        seen[op.name, op.type].add(tuple(facts.items()))

    program = Program(trace.function) if in_a_loop else Program(trace.function).hurried()
    feeds = [b.feed for n, b in enumerate(subject.batches) if n < _MOST_RUNS or b.variation]
    # A model that Keras cannot run still has the facts that its trace shows.
    with contextlib.suppress(tf.errors.OpError), on_cpu(subject.model):
        for feed in [] if subject.case.convert_only else feeds:
            progress()
            last_index.clear()
            program.run(subject.arrays(feed), watch)
    subject.reset()
    return seen
