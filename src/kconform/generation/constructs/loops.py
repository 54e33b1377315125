"""Control flow inside a layer.

Every loop ends, whatever its body computes: it counts its trips, or it adds at least 0.25 on
each trip to a level that has a fixed limit. A NaN fails the test and so ends the loop too.
"""

from __future__ import annotations

from dataclasses import replace

from kconform.core.sites import Fact
from kconform.generation.constructs.bodies import steps
from kconform.generation.constructs.record import construct
from kconform.generation.graph import Dim, Tensor, fixed
from kconform.generation.graph.builder import Builder

_LAYER = """\
def call(self, x):
{call}

def compute_output_spec(self, x):
    return {specs}
"""

_COUNTED = """\
    def body(i, h):
        return i + 1, self.step(i, h, x)

    return {module}.while_loop(lambda i, h: i < {trips}, body, (0, x){limit})[1]"""

_FORI = "    return ops.fori_loop(0, {trips}, lambda i, h: self.step(i, h, x), x)"

_UNTIL = """\
    def body(i, level, h):
        h = self.step(i, h, x)
        return i + 1, level + 0.5 + 0.25 * ops.tanh(ops.mean(h)), h

    start = (0, ops.tanh(ops.mean(x)), x)
    return ops.while_loop(lambda i, level, h: level < {level}, body, start{limit})[2]"""

_NESTED = """\
    def outer(j, h):
        def inner(i, h):
            return i + 1, self.step(i, h, x)

        return j + 1, ops.while_loop(lambda i, h: i < {inner}, inner, (0, h))[1] * 0.75

    return ops.while_loop(lambda j, h: j < {trips}, outer, (0, x))[1]"""

_ARRAY = """\
    def body(i, h, array):
        h = self.step(i, h, x)
        return i + 1, h, array.write(i, h)

    array = tf.TensorArray(x.dtype, {size})
    array = tf.while_loop(lambda i, h, array: i < {trips}, body, (0, x, array))[2]
    return tf.transpose(array.stack(), {axes})"""

_GROWING_ARRAY = """\
    def body(i, level, h, array):
        h = self.step(i, h, x)
        return i + 1, level + 0.5 + 0.25 * ops.tanh(ops.mean(h)), h, array.write(i, h)

    start = (0, tf.zeros((), x.dtype), x, tf.TensorArray(x.dtype, size=0, dynamic_size=True))
    array = tf.while_loop(lambda i, level, h, array: level < {level}, body, start)[3]
    return tf.reshape(tf.reduce_sum(array.stack(), axis=0), tf.shape(x))"""

_KERAS_SCAN = """\
    def body(h, row):
        h = self.step(1, h, row) + row
        return h, h

    rows = ops.transpose(x, (1, 0, 2))
    last, states = ops.scan(body, x[:, 0], rows{reverse})
    return ops.transpose(states, (1, 0, 2)), last"""

_TF_SCAN = """\
    rows = ops.transpose(x, (1, 0, 2))
    states = tf.scan(lambda h, row: self.step(1, h, row) + row, rows, x[:, 0]{reverse})
    return ops.transpose(states, (1, 0, 2))"""

_COND = """\
    return ops.cond(ops.mean(x) {test} 0, lambda: self.step(1, x, x), lambda: {otherwise})"""

_STATE = {"ranks": (2, 3), "static_axes": [-1]}


def _add(
    b: Builder,
    op: str,
    x: Tensor,
    call: str,
    results: list[Tensor] | None = None,
    state: Tensor | None = None,
    **facts: Fact,
) -> None:
    """Add a custom layer whose `call` method has this body, and draw its steps."""
    results = results or [x]
    kind = {"ops.cond": "Branch", "ops.scan": "Scan", "tf.scan": "Scan"}.get(op, "Loop")
    b.custom(op, kind, [x], results, _methods(call, results), steps(b, state or x), **facts)


def _methods(call: str, results: list[Tensor]) -> str:
    specs = ", ".join(
        f"keras.KerasTensor({result.shape}, self.compute_dtype)" for result in results
    )
    return _LAYER.format(call=call, specs=specs)


def _maximum(b: Builder) -> tuple[str, int]:
    """Draw `maximum_iterations`. Return it as source text and as a number, with -1 for none."""
    most = b.choose(2, 1, 3, 0, 9) if b.flag(one_in=3) else -1
    source = "" if most < 0 else f", maximum_iterations={most}"
    return source, most


@construct(**_STATE)
def counted(b: Builder, x: Tensor) -> None:
    many_trips = (12,) if b.large else ()
    trips = b.choose(2, 3, 0, 1, 5, *many_trips)
    op = b.choose("ops.while_loop", "tf.while_loop", "ops.fori_loop")
    if op == "ops.fori_loop":
        _add(b, op, x, _FORI.format(trips=trips), loop="counted", trips=trips, limited=False)
        call = _COUNTED.format(module="tf", trips=trips, limit="")
        b.in_keras_2(op="tf.while_loop", methods=_methods(call, [x]))
        return
    limit, most = _maximum(b)
    call = _COUNTED.format(module=op.split(".")[0], trips=trips, limit=limit)
    made = trips if most < 0 else min(trips, most)
    _add(b, op, x, call, loop="counted", trips=made, limited=most >= 0, maximum_iterations=most)


@construct(**_STATE)
def data_dependent(b: Builder, x: Tensor) -> None:
    # The level starts between -1 and 1, so a limit of -1.5 means no trip at all.
    level = b.choose(1.5, 2.5, 0.25, -1.5)
    limit, most = _maximum(b)
    call = _UNTIL.format(level=level, limit=limit)
    _add(b, "ops.while_loop", x, call, loop="until", limited=most >= 0, maximum_iterations=most)


@construct(**_STATE)
def nested(b: Builder, x: Tensor) -> None:
    trips = b.choose(2, 3, 1, 0)
    inner = b.choose("2", "j", "j + 1", "0")
    call = _NESTED.format(trips=trips, inner=inner)
    _add(b, "ops.while_loop", x, call, loop="nested", trips=trips, inner_trips=inner, limited=False)


@construct(**_STATE)
def tensor_array(b: Builder, x: Tensor) -> None:
    kind = b.choose("fixed", "dynamic", "growing")
    if kind == "growing":
        call = _GROWING_ARRAY.format(level=b.choose(1.0, 2.0))
        _add(b, "tf.TensorArray", x, call, dynamic_size=True, loop="until")
        return
    trips = b.choose(2, 3, 1)
    size = f"size={trips}" if kind == "fixed" else "size=0, dynamic_size=True"
    call = _ARRAY.format(size=size, trips=trips, axes=(1, 0, *range(2, x.rank + 1)))
    stacked = Tensor((x.dims[0], Dim(trips, trips, kind == "dynamic"), *x.dims[1:]))
    facts: dict[str, Fact] = {"dynamic_size": kind == "dynamic", "loop": "counted", "trips": trips}
    _add(b, "tf.TensorArray", x, call, [stacked], None, **facts)


@construct(ranks=(3,), static_axes=[1, 2])
def scan(b: Builder, x: Tensor) -> None:
    op = b.choose("ops.scan", "tf.scan")
    reverse = b.flag()
    direction = ", reverse=True" if reverse else ""
    state = replace(x, dims=(x.dims[0], *fixed(x.sizes[2])))
    template, results = (_KERAS_SCAN, [x, state]) if op == "ops.scan" else (_TF_SCAN, [x])
    call = template.format(reverse=direction)
    _add(b, op, x, call, results, state, loop="scan", reverse=reverse, limited=op == "tf.scan")
    if op == "ops.scan":
        last_state = "states[0]" if reverse else "states[-1]"
        call = f"{_TF_SCAN.format(reverse=direction)}, {last_state}"
        facts = tuple((dict(b.nodes[-1].facts) | {"limited": True}).items())
        b.in_keras_2(op="tf.scan", methods=_methods(call, results), facts=facts)


@construct(**_STATE)
def cond(b: Builder, x: Tensor) -> None:
    otherwise = b.choose("x * -2.0", "x")
    call = _COND.format(test=b.choose(">", "<"), otherwise=otherwise)
    _add(b, "ops.cond", x, call, passes_through=otherwise == "x")


CONSTRUCTS = (counted, data_dependent, nested, tensor_array, scan, cond)
