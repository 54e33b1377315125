"""NumPy's basic indexing, and slices whose bounds come from shapes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import EllipsisType

from kconform.core.sites import Fact, slice_facts
from kconform.generation.constructs.record import construct
from kconform.generation.graph import Dim, Tensor, fixed
from kconform.generation.graph.assembly import Assembly
from kconform.generation.graph.builder import Builder

Index = int | slice | EllipsisType | None
#: The ranks in common use count twice.
RANKS = (2, 3, 2, 3, 4, 4, 1, 5, 6)


def spell(key: Sequence[Index]) -> str:
    """Return an index as the source text that goes between square brackets."""

    def part(index: Index) -> str:
        if not isinstance(index, slice):
            return "..." if index is Ellipsis else str(index)
        bounds = (index.start, index.stop, index.step)
        return ":".join("" if n is None else str(n) for n in bounds).removesuffix(":")

    # A Keras tensor takes an integer or a tuple, but not a bare slice.
    comma = "," if len(key) == 1 and not isinstance(key[0], int) else ""
    return ", ".join(map(part, key)) + comma


def _sliced(dim: Dim, part: slice) -> Dim:
    return Dim(len(range(dim.first)[part]), len(range(dim.second)[part]), dim.dynamic)


def indexed(x: Tensor, key: Sequence[Index]) -> Tensor:
    """Return the dims and the dtype of `x[key]`, as a Tensor."""
    width = x.rank - sum(part is not None and part is not Ellipsis for part in key)
    rest = list(x.dims)
    dims: list[Dim] = []
    for part in key:
        if part is None:
            dims += fixed(1)
        elif part is Ellipsis:
            dims += [rest.pop(0) for _ in range(width)]
        elif isinstance(part, slice):
            dims.append(_sliced(rest.pop(0), part))
        else:
            rest.pop(0)
    return Tensor((*dims, *rest), x.dtype)


def _facts(x: Tensor, first: Sequence[Index], second: Sequence[Index]) -> dict[str, Fact]:
    """Return the facts that hold in either run. `first` and `second` are the two runs' keys."""
    later = slice_facts(second, x.shape, [dim.second for dim in x.dims])
    return {
        name: fact or later[name] for name, fact in slice_facts(first, x.shape, x.sizes).items()
    }


def _range(b: Builder, dim: Dim) -> slice:
    """Draw a slice of an axis. Most keep at least one element, so that values are compared."""
    step = b.choose(None, -1, 2, -2, 1, 3, -3)
    reach = dim.first + 2
    bounds = [None, *sorted(range(-reach, reach + 1), key=abs)]
    start = b.choose(None, None, None, *bounds)
    if b.flag(one_in=5):
        return slice(start, b.choose(*bounds), step)
    if not range(dim.first)[start::step]:
        start = None
    stops = [stop for stop in bounds if range(dim.first)[start:stop:step]]
    return slice(start, b.choose(None, *stops), step)


def _index(b: Builder, dim: Dim) -> Index:
    kind = b.choose("all", "range", "range", "range", "integer")
    length = min(dim.first, dim.second)
    if kind == "integer" and length:
        return b.integer(-length, length - 1)
    return slice(None) if kind == "all" else _range(b, dim)


@construct(ranks=RANKS, takes_empty=True)
def getitem(b: Builder, x: Tensor) -> None:
    if b.flag(one_in=3):
        width = b.choose(*range(1, x.rank + 1), 0)
        leading = b.choose(*range(x.rank - width + 1))
        key = [_index(b, dim) for dim in x.dims[:leading]]
        key += [..., *(_index(b, dim) for dim in x.dims[leading + width :])]
    else:
        key = [_index(b, dim) for dim in x.dims[: b.choose(x.rank, *range(x.rank, 0, -1))]]
    for _ in range(b.choose(0, 0, 0, 1, 1, 2)):
        key.insert(b.integer(0, len(key)), None)
    add_index(b, x, key)


def add_index(graph: Assembly, x: Tensor, key: Sequence[Index]) -> None:
    graph.expression("getitem", f"{{0}}[{spell(key)}]", [x], indexed(x, key), **_facts(x, key, key))


#: Ranges in terms of `n`, the length of some axis.
_COMPUTED: dict[str, Callable[[int], slice]] = {
    ": n - 1": lambda n: slice(None, n - 1),
    "n // 2 :": lambda n: slice(n // 2, None),
    ": (n + 1) // 2": lambda n: slice(None, (n + 1) // 2),
    "-n:": lambda n: slice(-n, None),
    "1 : n + 1": lambda n: slice(1, n + 1),
    "n - 1 :: -1": lambda n: slice(n - 1, None, -1),
    "0:n:2": lambda n: slice(0, n, 2),
    "::n": lambda n: slice(None, None, n),
}
_SHAPE_SLICE = """\
def call(self, {parameters}):
    n = {module}.shape({source})[{source_axis}]
    y = x[{key}]
{hint}    return y

def compute_output_spec(self, {parameters}):
    return keras.KerasTensor({shape}, self.compute_dtype)
"""


@construct(ranks=RANKS[:-1])
def computed_bounds(b: Builder, x: Tensor) -> None:
    """Add a slice whose bounds are computed from the length of some tensor's axis.

    `tf.shape` always gives a tensor; `ops.shape` does so only for a dynamic axis.
    """
    axis = x.rank - 1 - b.integer(0, x.rank - 1)
    others = [t for t in reversed(b.tensors) if t != x and t.rank and not t.empty]
    source = b.choose(*others) if others and b.flag(one_in=3) else x
    source_axis = axis if source == x and not b.flag(one_in=3) else b.choose(*range(source.rank))
    module = b.choose("tf", "ops")
    bounds = b.choose(*_COMPUTED)
    length, dim = source.dims[source_axis], x.dims[axis]
    first, second = _COMPUTED[bounds](length.first), _COMPUTED[bounds](length.second)
    new = Dim(len(range(dim.first)[first]), len(range(dim.second)[second]), dynamic=True)
    result = Tensor((*x.dims[:axis], new, *x.dims[axis + 1 :]))
    by_ellipsis = axis == x.rank - 1 and b.flag()
    lead: list[Index] = [...] if by_ellipsis else [slice(None)] * axis
    key = ", ".join(["..." if part is ... else ":" for part in lead] + [bounds])
    methods = _SHAPE_SLICE.format(
        parameters="x" if source == x else "x, other",
        module=module,
        source="x" if source == x else "other",
        source_axis=source_axis,
        key=key,
        shape=result.shape,
        # With a tensor for a step, TensorFlow infers not even the rank.
        hint=f"    y.set_shape({result.shape})\n" if bounds == "::n" else "",
    )
    facts = _facts(x, [*lead, first], [*lead, second])
    facts |= {
        "tensor_bounds": module == "tf" or length.dynamic,
        "tensor_step": bounds == "::n" and (module == "tf" or length.dynamic),
        "dynamic_bounds": length.dynamic,
    }
    operands = list(dict.fromkeys([x, source]))
    b.custom("getitem", "Crop", operands, [result], methods, None, **facts)
    # Keras 2 takes such bounds on its own tensors, with no layer around them. The exception is a
    # negative tensor, which it tries to use as a shape while it builds the model.
    if bounds == "-n:" and facts["tensor_bounds"]:
        return
    last = f"{{{len(operands) - 1}}}"
    shape = f"tf.shape({last})" if facts["tensor_bounds"] else f"{last}.shape"
    call = f"{{0}}[{key.replace('n', f'{shape}[{source_axis}]')}]"
    if facts["tensor_step"]:
        call = f"tf.ensure_shape({call}, {result.shape})"
    b.in_keras_2(call=call, layer="", methods="", name=None)
