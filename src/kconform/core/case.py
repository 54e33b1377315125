"""A case: Python source that builds a Keras model. Only a worker ever runs it."""

from __future__ import annotations

import ast
import importlib.util
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from kconform.core.backend import DEFAULT_BACKEND, Framework
from kconform.core.domain import Probe, Ranges
from kconform.core.errors import InputError
from kconform.core.options import frozen
from kconform.core.patterns import Action, TraceChange
from kconform.core.sites import Site

MAX_BYTES = 16 * 2**20
_FLAGS: dict[str, tuple[object, ...]] = {
    "KERAS": (2, 3),
    "GRAPH_MODE": (True, False),
    "CONVERT_ONLY": (True, False),
}


class NoCase(InputError):
    """The file is valid Python, but does not define the function that builds a model."""


class Cuttable(Protocol):
    """The graph behind a generated case, from which smaller cases can be made.

    Unlike a built Keras model, it shows the operators inside loops and subclassed models.
    """

    def sites(self) -> Sequence[Site]: ...

    def without(self, keys: frozenset[str]) -> Case | None:
        """Return the case with these sites cut out, or None if that leaves nothing to check."""

    def up_to(self, keys: frozenset[str]) -> Case | None:
        """Return the case that ends at these sites, or None if nothing comes after them."""

    def parts(self, output: int | None) -> Iterator[Case]:
        """Yield smaller cases, if this one holds several unconnected models.

        The model with this output comes first, and then each half of the models.
        """

    def as_functional(self) -> Case:
        """Return the same nodes as a Functional model, which a worker can take apart."""


@dataclass(frozen=True)
class Setup:
    """The settings for building, feeding and judging a model, apart from its source."""

    function: str = "build"
    #: The path of an .npz, .npy or .csv file, or of a folder of images.
    inputs: str | None = None
    #: The only array of that .npz file to use.
    inputs_key: str | None = None
    #: Sizes by input name. The name may be empty if the model has one input.
    shapes: tuple[tuple[str, tuple[int | None, ...]], ...] = ()
    random_weights: bool = False
    #: The saved model that the source loads, as the user wrote its path.
    model_file: str | None = None
    #: If the inputs come in several batches: the number of the only one to use.
    batch: int | None = None
    #: Further batch sizes at which to judge a model with a dynamic batch.
    rows: tuple[int, ...] = ()
    #: The user's `atol` and `rtol`, which stand in for the measured allowance of floats.
    limit: tuple[float, float] | None = None
    #: True measures the fitness of every artifact, False that of quantized ones, and None of none.
    fitness: bool | None = None
    #: Whether every dynamic axis is fixed at its size in the first batch.
    static: bool = False
    #: What `--range` sets. The name may be empty if the model has one input.
    ranges: Ranges = ()
    #: Extra calls that a search of the domain has found. They are made after the usual calls.
    probes: tuple[Probe, ...] = ()
    #: Whether the user supplied the artifact, which may then be wrong in ways that no converter is.
    brought: bool = False
    #: For an export: the layers whose results become the file's inputs, and (`until`) its outputs.
    after: tuple[str, ...] = ()
    until: tuple[str, ...] = ()
    #: For an export: whether the model's state is among the file's inputs and outputs.
    explicit_state: bool = False
    #: Whether half of the given rows are left out of calibration, if there are enough.
    holds_out: bool = False
    #: Whether a dynamic batch is fixed at one row.
    single_rows: bool = False
    #: The path of a file with the model's weights, saved by a worker on another back end.
    weights: str | None = None

    @property
    def derives(self) -> bool:
        """Whether the model to convert is made from the user's, with other inputs or outputs."""
        return bool(self.after or self.until or self.explicit_state)


@dataclass(frozen=True)
class Case:
    """A model to check: its source, its settings, and the changes to make once it is built."""

    name: str
    source: str = field(repr=False)
    family: str = "pinned"
    path: str | None = None
    keras: int = 3
    graph_mode: bool = False
    convert_only: bool = False
    #: Sites that the worker cuts out of the built model, one group after another.
    cuts: tuple[tuple[str, ...], ...] = ()
    #: Sites whose results become the model's outputs, after the cuts.
    taps: tuple[str, ...] = ()
    #: What the worker does to the model's trace after that, in order.
    changes: tuple[TraceChange, ...] = ()
    #: Whether the changes apply to the trace that `model.export` makes, without `training=False`.
    as_exported: bool = False
    setup: Setup = Setup()
    #: Whether a strategy or the operator sweep generated it. Its sites then come from `graph`.
    generated: bool = False
    #: Why this run's Keras cannot build it, if that is known without trying.
    unavailable: str | None = None
    graph: Cuttable | None = field(default=None, compare=False, repr=False)
    backend: str = DEFAULT_BACKEND

    @property
    def framework(self) -> Framework:
        return Framework(self.keras, self.backend)

    def on(self, backend: str) -> Case:
        """Return the case for this back end. Keras 2 has only the default one."""
        return replace(self, backend=backend) if self.keras == 3 else self

    def at_batch(self, batch: int | None) -> Case:
        return self if batch is None else replace(self, setup=replace(self.setup, batch=batch))

    def at_fixed_sizes(self) -> Case:
        return replace(self, setup=replace(self.setup, static=True))

    def with_probes(self, probes: Sequence[Probe]) -> Case:
        return replace(self, setup=replace(self.setup, probes=tuple(probes)))

    def with_changes(self, changes: Sequence[TraceChange], as_exported: bool = False) -> Case:
        return replace(self, changes=tuple(changes), as_exported=as_exported and bool(changes))

    @property
    def remedies(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(c.name for c in self.changes if c.action is Action.REMEDY))

    def reference(self) -> Case:
        """Return the case whose outputs this one must match: itself without its final remedies.

        A remedy must leave the values as they are, unlike a cut or a prediction.
        """
        changes = list(self.changes)
        while changes and changes[-1].action is Action.REMEDY:
            changes.pop()
        return self.with_changes(changes)

    def to_json(self) -> dict[str, Any]:
        unlisted = ("graph",) if self.changes else ("graph", "changes", "as_exported")
        fields = {key: value for key, value in vars(self).items() if key not in unlisted}
        if self.backend == DEFAULT_BACKEND:
            del fields["backend"]
        unset = (
            ("weights", None),
            ("inputs_key", None),
            ("batch", None),
            ("rows", ()),
            ("limit", None),
            ("fitness", None),
            ("static", False),
            ("ranges", ()),
            ("probes", ()),
            ("brought", False),
            ("after", ()),
            ("until", ()),
            ("explicit_state", False),
            ("holds_out", False),
            ("single_rows", False),
        )
        setup = {k: v for k, v in asdict(self.setup).items() if (k, v) not in unset}
        fields["setup"] = setup
        if self.changes:
            fields["changes"] = list(map(asdict, self.changes))
        return fields

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Case:
        fields: dict[str, Any] = dict(frozen(data))
        setup = Setup(**dict(fields["setup"]))
        fields["setup"] = replace(setup, probes=tuple(Probe(*each) for each in setup.probes))
        fields["changes"] = tuple(map(TraceChange.from_frozen, fields.get("changes", ())))
        return cls(**fields)


def load_case(path: Path, function: str = "build") -> Case:
    """Read a case file without running it."""
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder; give a case file (Python that defines build())")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB, the limit for a case file")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    source = _decode(data, path)
    try:
        module = ast.parse(source, str(path))
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid Python: {error.msg}") from None
    if not any(_binds(node, function) for node in ast.walk(module)):
        raise NoCase(f"{path} does not define {function}(), which must return a Keras model")
    flags = _flags(module, path)
    case = Case(
        name=path.stem,
        source=source,
        path=str(path.resolve()),
        keras=flags.get("KERAS", 3),
        graph_mode=flags.get("GRAPH_MODE", False),
        convert_only=flags.get("CONVERT_ONLY", False),
        setup=Setup(function),
    )
    if case.graph_mode and case.keras != 2:
        raise InputError(f"{path}: Keras 3 has no graph mode; set KERAS = 2 beside GRAPH_MODE")
    return case


def _decode(data: bytes, path: Path) -> str:
    try:
        if b"\0" not in data:
            return importlib.util.decode_source(data)
    except (SyntaxError, UnicodeDecodeError):
        pass
    raise InputError(f"{path} is not UTF-8 text; give a case file (Python that defines build())")


def _binds(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.alias):
        return (node.asname or node.name) in (name, "*")
    if isinstance(node, ast.Name):
        return node.id == name and isinstance(node.ctx, ast.Store)
    return isinstance(node, ast.FunctionDef) and node.name == name


def _flags(module: ast.Module, path: Path) -> dict[str, Any]:
    """Return the values of `KERAS`, `GRAPH_MODE` and `CONVERT_ONLY` that a case file sets.

    They choose the worker, so they must be literals that can be read without running the file.
    """
    flags: dict[str, Any] = {}
    for node in module.body:
        if not isinstance(node, (ast.Assign, ast.AnnAssign)):
            continue
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        for target in targets:
            if isinstance(target, ast.Name) and target.id in _FLAGS:
                allowed = _FLAGS[target.id]
                if not isinstance(node.value, ast.Constant) or node.value.value not in allowed:
                    choices = " or ".join(map(repr, allowed))
                    raise InputError(f"{path}, line {node.lineno}: {target.id} must be {choices}")
                flags[target.id] = node.value.value
    return flags
