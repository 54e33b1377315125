"""SimpleRNN, GRU and LSTM: masks, states, both directions, and unrolling."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from kconform.generation.constructs.record import construct
from kconform.generation.graph import Tensor, fixed
from kconform.generation.graph.assembly import Code, arguments, changed, config_facts
from kconform.generation.graph.builder import Builder

_DEFAULTS = {
    "return_sequences": False,
    "return_state": False,
    "go_backwards": False,
    "unroll": False,
    "stateful": False,
    "use_bias": True,
    "reset_after": True,
    "dropout": 0.0,
}
_VOCABULARY = 6
#: Each unrolled step costs the converters as much as a layer.
_MOST_UNROLLED = 8


def _mask(b: Builder, length: int) -> str:
    """Draw a mask as NumPy source. It may have padding at either end, holes, and empty rows."""
    rows = [[int(not b.flag(one_in=3)) for _ in range(length)] for _ in range(b.batch.first)]
    # One step is always masked and, where there are more, one is not.
    rows[0][0], rows[-1][-1] = 1, 0
    return f"np.array({rows})"


def _masked_sequence(b: Builder) -> Tensor:
    """Add a padded input and a layer that masks its padding. Return that layer's result."""
    length = b.size(largest=17)
    features = b.size()
    dynamic = b.dynamic([1])
    mask = _mask(b, length)
    if b.flag():
        ids = f"({{rng}}.integers(1, {_VOCABULARY}, {(b.batch.first, length)}) * {mask})"
        tokens = b.input(length, dtype="int32", values=ids, dynamic=dynamic)
        return b.embedded(tokens, _VOCABULARY, features, mask_zero=True)
    padded = b.input(length, features, values=f"({{uniform}} * {mask}[..., None])", dynamic=dynamic)
    return b.layer("Masking", [padded], [replace(padded, masked=True)])


def _config(b: Builder, kind: str, x: Tensor) -> dict[str, Any]:
    return {
        "units": b.size(3),
        "return_sequences": b.flag(),
        "return_state": b.flag(one_in=3),
        "go_backwards": b.flag(one_in=3),
        "unroll": b.flag(one_in=3) and not x.dims[1].dynamic and x.sizes[1] <= _MOST_UNROLLED,
        "stateful": b.flag(one_in=8) and not x.dims[0].dynamic,
        "use_bias": not b.flag(one_in=5),
        "reset_after": kind != "GRU" or not b.flag(one_in=3),
        "dropout": 0.5 if b.flag(one_in=6) else 0.0,
    }


def _add(b: Builder, x: Tensor) -> None:
    kind = b.choose("SimpleRNN", "GRU", "LSTM")
    config = _config(b, kind, x)
    # Keras refuses to wrap a layer that already goes backwards.
    both = b.flag(one_in=3) and not config["go_backwards"]
    merge_mode = b.choose("concat", "sum", "mul", "ave", None) if both else "sum"
    states = (2 if kind == "LSTM" else 1) * (2 if both else 1)
    units = config["units"]
    operands = [x]
    extra = ""

    # Masks and states come from new inputs, so the operand's first axis must still be the batch.
    batched = x.dims[0] == b.batch
    if batched and not x.masked and not x.dims[1].dynamic and b.flag(one_in=5):
        operands.append(b.input(x.sizes[1], dtype="bool", values=_mask(b, x.sizes[1])))
        extra += ", mask={1}"
    masked = x.masked or len(operands) > 1
    initial_state = batched and not config["stateful"] and b.flag(one_in=4)
    if initial_state:
        places = ", ".join(f"{{{len(operands) + i}}}" for i in range(states))
        operands += [b.input(units) for _ in range(states)]
        extra += f", initial_state=[{places}]"

    width = fixed(units * (2 if merge_mode == "concat" else 1))
    output = Tensor((x.dims[0], *width))
    if config["return_sequences"]:
        output = replace(output, dims=(*x.dims[:2], *width), masked=masked)
    results = [output] * (2 if merge_mode is None else 1)
    if config["return_state"]:
        results += [Tensor((x.dims[0], *fixed(units)))] * states

    facts = {**config_facts(config), "masked": masked, "initial_state": initial_state, "cell": kind}
    written = changed(config, **_DEFAULTS)
    if both:
        inner = Code(f"layers.{kind}({', '.join(arguments(written))})", kind)
        written = changed({"layer": inner, "merge_mode": merge_mode}, merge_mode="concat")
    call = f"{{layer}}({{0}}{extra})"
    name = "Bidirectional" if both else kind
    b.layer(name, operands, results, written, call=call, weights=True, facts=facts)


@construct(ranks=(3,), static_axes=[2])
def recurrent(b: Builder, x: Tensor) -> None:
    _add(b, x)


@construct(ranks=())
def masked_recurrent(b: Builder) -> None:
    """Add a recurrent layer on a new padded input, since only an input can have padding."""
    _add(b, _masked_sequence(b))
